// The rules are restated here from docs/placement.md, and use nothing of the code that keeps them.

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <bit>

#include "tests/unit/recovery/placement_cluster.h"
#include "tests/unit/recovery/scenario.h"

namespace npuward::controller {
namespace {

struct Server {
  std::string layout;
  int chips;
  std::vector<int> counts;
};

const std::vector<Server> servers{
    {"", 4, {1, 2, 3, 4}},
    {"chip1-node2", 2, {1, 2}},
    {"chip4-node4", 4, {1, 2, 4}},
    {"module", 8, {1, 2, 4, 8}},
    {"chip4-node8", 8, {1, 2, 3, 4, 6, 8}},
    {"chip8-node8", 8, {1, 3, 5, 8}},
    {"chip2-node8", 8, {1, 2, 4, 6, 8}},
    {"chip8-node16", 16, {1, 5, 8, 10, 12, 14, 16}},
    {"chip2-node16", 16, {1, 2, 6, 16}},
    {"chip2-node16-sp", 16, {16}},
};

// `ids` has a bit for each physical id.
bool keeps_rings(const std::string& layout, unsigned ids) {
  const int count = std::popcount(ids);
  if (layout == "module" || layout.starts_with("chip4")) return count > 4 || ids < 0x10 || ids % 0x10 == 0;
  if (layout == "chip8-node16") return count <= 8 ? ids < 0x100 || ids % 0x100 == 0 : ids >> 8 == ids % 0x100;
  if (layout.starts_with("chip2")) return count == 1 || (ids & 0x5555U) << 1 == (ids & 0xAAAAU);
  return true;
}

unsigned ids_of(const std::vector<AssignedChip>& chips) {
  unsigned ids = 0;
  for (const AssignedChip& chip : chips) ids |= 1U << static_cast<int>(chip.physical_id);
  return ids;
}

using LabelsByNode = std::map<std::string, Labels>;

std::set<std::string> leaves_of(const JobRecord& job, LabelsByNode& labels) {
  std::set<std::string> leaves;
  for (const InstanceRecord& instance : job.instances) {
    if (!instance.chips.empty()) leaves.insert(labels[instance.node][leaf_label]);
  }
  return leaves;
}

void check_job_rules(const JobRecord& job, LabelsByNode& labels) {
  const Topology& topology = job.spec.topology;
  std::vector<const Role*> roles;
  std::vector<int> first_ranks;
  int ranks = 0;
  int workers = 0;
  for (const Role& role : job.spec.roles) {
    for (int count = 0; count < role.replicas; ++count) {
      roles.push_back(&role);
      first_ranks.push_back(std::exchange(ranks, ranks + role.npus));
      workers += role.npus > 0 ? 1 : 0;
    }
  }
  const int block = topology.sp_block == 0 && topology.layout.ends_with("-sp") ? ranks : topology.sp_block;

  std::set<std::pair<std::string, bool>> nodes;
  std::set<std::string> architectures;
  std::map<int, std::set<std::string>> super_pods;
  for (const InstanceRecord& instance : job.instances) {
    Labels& has = labels[instance.node];
    const Role& role = *roles.at(instance.replica);
    RC_ASSERT(nodes.emplace(instance.node, role.npus > 0 || topology.keeps_replicas_apart).second);
    RC_ASSERT(std::popcount(ids_of(instance.chips)) == role.npus);
    for (const auto& selected : role.node_selector) RC_ASSERT(has[selected.first] == selected.second);
    architectures.insert(has["host-arch"]);
    if (role.npus == 0) continue;
    RC_ASSERT(keeps_rings(topology.layout, ids_of(instance.chips)));
    if (block > 0 && instance.duty != Duty::standby)
      super_pods[first_ranks[instance.replica] / block].insert(has[super_pod_label]);
  }
  RC_ASSERT(architectures.size() <= 1U);
  for (const auto& each : super_pods) RC_ASSERT(each.second.size() == 1U || block == roles.back()->npus);
  if (topology.tor_affinity == TorAffinity::large_model && workers < 4)
    RC_ASSERT(leaves_of(job, labels).size() <= 1U);
}

void check_all(const std::vector<JobRecord>& jobs, LabelsByNode& labels) {
  std::map<std::string, unsigned> booked;
  for (const JobRecord& job : jobs) {
    check_job_rules(job, labels);
    for (const InstanceRecord& instance : job.instances) {
      RC_ASSERT((booked[instance.node] & ids_of(instance.chips)) == 0U);
      booked[instance.node] |= ids_of(instance.chips);
    }
  }
}

int between(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }
bool one_in(int chances) { return between(1, chances) == chances; }
template <class T>
const T& one_of(const std::vector<T>& all) {
  return all[between(0, static_cast<int>(all.size()) - 1)];
}

Labels some_labels() {
  return {{super_pod_label, std::to_string(between(1, 3))},
          {leaf_label, std::to_string(between(1, 4))},
          {"host-arch", one_in(8) ? "huawei-x86" : "huawei-arm"},
          {"disk", one_in(4) ? "hdd" : "ssd"}};
}

JobRecord some_job(const Server& server, const std::string& name) {
  const int per_block = between(1, 3);
  const int npus = one_of(server.counts);
  JobRecord job = job_of(per_block * between(1, 2), npus,
                         {.layout = server.layout,
                          .sp_block = one_in(2) ? per_block * npus : 0,
                          .prefers_idlest_super_pod = one_in(2),
                          .tor_affinity = static_cast<TorAffinity>(between(0, 2)),
                          .keeps_replicas_apart = one_in(2)},
                         name);
  auto& roles = job.spec.roles;
  if (roles[0].replicas > 1 && one_in(2)) {
    --roles[0].replicas;
    roles.insert(roles.begin(), {.name = "Master", .npus = npus, .command = {"train"}});
  }
  if (one_in(4)) roles.back().node_selector = {{"disk", "ssd"}};
  return job;
}

void check_property(int cases, const std::function<void()>& property) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = cases;
  rc::detail::TestListenerAdapter quiet;
  const auto result =
      rc::detail::checkProperty(rc::detail::toProperty([&] { property(); }), {}, parameters, quiet, {});
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

bool any_choice_keeps_rings(const std::string& layout, unsigned free, int count) {
  for (unsigned ids = free; ids != 0; ids = (ids - 1) & free) {
    if (std::popcount(ids) == count && keeps_rings(layout, ids)) return true;
  }
  return false;
}

TEST(PlacementProperty, AReplicaFitsExactlyWhenSomeFreeChipsKeepTheRings) {
  check_property(1000, [] {
    const Server& server = one_of(servers);
    PlacementCluster cluster;
    cluster.add(1, server.chips);
    unsigned free = 0;
    for (int id = 0; id < server.chips; ++id) {
      const int fate = between(0, 11);
      if (fate == 11) cluster.occupy(1, {id});
      if (fate == 10) cluster.impair(1, id, FaultLevel::separate_npu);
      if (fate == 9) cluster.impair(1, id, FaultLevel::sub_health);
      if (fate <= 9) free |= 1U << id;
    }
    const int count = one_of(server.counts);
    const auto grants = place(cluster.fleet, job_of(1, count, {server.layout}), {0});
    RC_ASSERT(grants.has_value() == any_choice_keeps_rings(server.layout, free, count));
    if (!grants) return;
    const unsigned ids = ids_of(grants->front().chips);
    RC_ASSERT((ids & ~free) == 0U && std::popcount(ids) == count && keeps_rings(server.layout, ids));
  });
}

TEST(PlacementProperty, RolesFitExactlyWhenSomeAssignmentOfNodesDoes) {
  check_property(1000, [] {
    const int nodes = between(2, 6);
    PlacementCluster cluster;
    cluster.add(nodes, 1);
    JobRecord job;
    std::vector<unsigned> choices;  // For each role, a bit for each node.
    for (int role = 0; role < nodes; ++role) {
      choices.push_back(between(1, (1 << nodes) - 1));
      NodeRequirement among{.key = host_name_label};
      for (int node = 0; node < nodes; ++node) {
        if ((choices.back() >> node & 1U) != 0) among.values.push_back(std::to_string(node + 1));
      }
      job.spec.roles.push_back({.npus = 1, .node_affinity = {{among}}});
    }
    const auto suits = [&](const std::vector<int>& assignment) {
      return std::ranges::equal(choices, assignment,
                                [](unsigned choice, int node) { return (choice >> node & 1U) != 0; });
    };
    std::vector<int> assignment(nodes);
    std::iota(assignment.begin(), assignment.end(), 0);
    bool exists = suits(assignment);
    while (!exists && std::ranges::next_permutation(assignment).found) exists = suits(assignment);

    RC_ASSERT(cluster.start(job).has_value() == exists);
    if (!exists) return;
    for (const InstanceRecord& instance : job.instances)
      assignment[instance.replica] = std::stoi(instance.node) - 1;
    RC_ASSERT(suits(assignment) && std::ssize(std::set(assignment.begin(), assignment.end())) == nodes);
  });
}

void check_uplinks_are_its_own(const JobRecord& job, const std::vector<JobRecord>& others,
                               LabelsByNode& labels) {
  const auto leaves = leaves_of(job, labels);
  if (job.spec.topology.tor_affinity != TorAffinity::large_model || leaves.size() < 2) return;
  for (const JobRecord& other : others) {
    const auto theirs = leaves_of(other, labels);
    for (const std::string& leaf : leaves) RC_ASSERT(theirs.size() < 2U || !theirs.contains(leaf));
  }
}

// Gives whether the lost replicas were replaced.
bool lose_some(PlacementCluster& cluster, JobRecord& job) {
  std::vector<int> lost;
  for (int replica = 0; replica < replica_count(job.spec); ++replica) {
    if (one_in(3)) lost.push_back(replica);
  }
  for (const int replica : lost) cluster.lose(job, replica);
  if (cluster.acquire(job, lost)) return !lost.empty();
  for (const InstanceRecord& instance : std::exchange(job.instances, {}))
    cluster.fleet.find(instance.node)->claims.erase(instance.id);
  return false;
}

TEST(PlacementProperty, EveryRuleHoldsAcrossJobsAndReplacements) {
  int started = 0;
  int replaced = 0;
  check_property(300, [&] {
    const Server& server = one_of(servers);
    PlacementCluster cluster;
    LabelsByNode labels;
    const int nodes = between(4, 24);
    for (int node = 1; node <= nodes; ++node) {
      cluster.add(1, server.chips, labels[std::to_string(node)] = some_labels());
      if (one_in(8)) cluster.impair(node, between(0, server.chips - 1), FaultLevel::sub_health);
    }
    std::vector<JobRecord> jobs;
    for (int turn = 0; turn < 8; ++turn) {
      JobRecord job = some_job(server, "job" + std::to_string(turn));
      if (one_in(4)) job.spec.roles.insert(job.spec.roles.begin(), {.name = "Scheduler"});
      if (!cluster.start(job)) continue;
      ++started;
      RC_ASSERT(std::ssize(job.instances) == replica_count(job.spec));
      check_uplinks_are_its_own(job, jobs, labels);
      jobs.push_back(job);
      check_all(jobs, labels);
      JobRecord& victim = jobs[between(0, static_cast<int>(jobs.size()) - 1)];
      if (!victim.instances.empty() && lose_some(cluster, victim)) ++replaced;
      check_all(jobs, labels);
    }
  });
  EXPECT_GT(started, 500);
  EXPECT_GT(replaced, 100);
}

void order(simulation::World& world, const Request& request) {
  const auto reply = world.ask(request);
  RC_ASSERT(world.run_until([&] { return reply->has_value(); }) && std::holds_alternative<Done>(**reply));
}

JobSpec some_recovering_job(const Server& server, const std::string& name) {
  JobSpec spec = some_job(server, name).spec;
  spec.project = one_in(2) ? "red" : "blue";
  spec.policy = {.sub_healthy_strategy = static_cast<SubHealthyStrategy>(between(0, 3)),
                 .fault_scheduling = FaultScheduling::force,
                 .pod_rescheduling = !one_in(4),
                 .fault_retry_times = 9,
                 .standby_replicas = between(0, 2)};
  if (one_in(2)) {
    spec.policy.recover_strategy = {Rung::recover, Rung::elastic_training, Rung::exit};
    spec.policy.process_recovery = ProcessRecovery::on;
  }
  return spec;
}

// Gives whether any job's instances changed.
bool refresh(std::vector<JobRecord>& jobs, const std::vector<std::string>& names,
             const simulation::World& world) {
  bool changed = false;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (jobs[index].instances == world.record(names[index]).instances) continue;
    jobs[index] = world.record(names[index]);
    changed = true;
  }
  return changed;
}

// A backup shares its replica's part of the quota.
void check_quotas(const std::vector<JobRecord>& jobs, const std::map<std::string, int>& quotas) {
  std::map<std::string, int> used;
  for (const JobRecord& job : jobs) {
    for (const InstanceRecord& instance : job.instances) {
      if (instance.duty != Duty::backup) used[job.spec.project] += static_cast<int>(instance.chips.size());
    }
  }
  for (const auto& quota : quotas) RC_ASSERT(used[quota.first] <= quota.second);
}

// The production cores train, fail and recover, with backups and standbys.
TEST(PlacementProperty, RunningJobsKeepEveryRuleAndTheirQuota) {
  int moved = 0;
  int held_by_quota = 0;
  check_property(30, [&] {
    const Server server{"chip2-node8", 4, {2, 4}};
    constexpr int nodes = 14;
    simulation::World world(between(1, 1000), nodes, server.chips, {.breaker = {.enabled = false}});
    LabelsByNode labels;
    for (int node = 1; node <= nodes; ++node) {
      const std::string name = "node-" + std::to_string(node);
      order(world, LabelNode{name, labels[name] = some_labels()});
    }
    const std::map<std::string, int> quotas{{"red", between(4, 16)}, {"blue", between(12, 40)}};
    for (const auto& [project, quota] : quotas) order(world, EditProject{project, quota});

    std::vector<std::string> names;
    for (int turn = 0; turn < 4; ++turn) {
      const JobSpec spec = some_recovering_job(server, names.emplace_back("job" + std::to_string(turn)));
      world.submit(spec,
                   {.uses_library = spec.policy.process_recovery == ProcessRecovery::on, .steps = 100'000});
    }
    std::vector<JobRecord> jobs(names.size());
    for (int turn = 0; turn < 5; ++turn) {
      for (int tick = 0; tick < 80; ++tick) {
        world.run_for(250ms);
        if (!refresh(jobs, names, world)) continue;
        check_all(jobs, labels);
        check_quotas(jobs, quotas);
      }
      const auto& instances = one_of(jobs).instances;
      if (instances.empty()) continue;
      const InstanceRecord& victim = one_of(instances);
      world.set_fault(std::stoi(victim.node.substr(5)), static_cast<int>(victim.chips[0].logic_id),
                      one_in(2) ? simulation::hot : simulation::broken);
    }
    for (const std::string& name : names) {
      moved += static_cast<int>(std::ranges::count(world.history(name).events, "Moved", &JobEvent::reason));
      held_by_quota += world.record(name).waits_for.find("quota") != std::string::npos ? 1 : 0;
    }
  });
  EXPECT_GT(moved, 10);
  EXPECT_GT(held_by_quota, 10);
}

}  // namespace
}  // namespace npuward::controller
