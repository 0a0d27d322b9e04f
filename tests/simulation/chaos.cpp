#include "tests/simulation/chaos.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "tests/simulation/world.h"

namespace npuward::simulation {
namespace {

constexpr int chips = 2;
constexpr const char* hot = "80E20207";
constexpr auto codes = std::to_array({hot, hot, "80818C00", "80BB8000", "80E01801"});
constexpr Duration longest_fault = 25s;
constexpr Duration time_to_settle = 5min;
constexpr int replays_one_in = 4;

controller::Core::Start settings_for(std::uint64_t seed) {
  Timeline dice(~seed);
  return {.node_timeout = dice.chance(60) ? 3s : 10s,
          .breaker = {.enabled = dice.chance(30), .nodes = 1, .window = 24h},
          .can_fence = dice.chance(50)};
}

class Chaos {
 public:
  explicit Chaos(std::uint64_t seed)
      : world_(seed, 3 + static_cast<int>(seed % 3), chips, settings_for(seed)), dice_(world_.timeline) {
    world_.referee().knows_every_harm = true;
    world_.referee().replays_recordings = dice_.below(replays_one_in) == 0;
    world_.on_fenced = [this](int node) { power_on_later(node, "fenced"); };
  }

  void run() {
    // In some runs only npuward itself suffers.
    const bool harms_jobs = dice_.chance(85);
    for (int node = 1; node <= world_.nodes(); ++node) world_.set_clock(node, some_skew());
    for (int count = 1 + dice_.below(2); count > 0; --count) submit_job();
    world_.run_for(dice_.chance(80) ? 3s : 0s);
    world_.weather = {.loss_percent = dice_.below(3) * 10,
                      .duplication_percent = dice_.below(3) * 10,
                      .most_delay = dice_.chance(50) ? 2ms : 300ms,
                      .store_failure_percent = dice_.below(2) * 10,
                      .fence_failure_percent = 30};
    for (int faults = 1 + dice_.below(8); faults > 0; --faults) {
      world_.run_for(dice_.between(0s, dice_.chance(50) ? 100ms : 4000ms));
      const int node = 1 + dice_.below(world_.nodes());
      const int kind = dice_.below(100);
      if (!harms_jobs || kind < 35) {
        harm_npuward(node);
      } else if (kind < 85) {
        harm_a_job(node);
      } else {
        make_a_request(node);
      }
    }
    world_.run_for(2s);
    world_.run_until([this] { return faults_under_way_ == 0; });
    world_.call_off_crashes();
    world_.weather = {};
    world_.tell("** the faults have ended");
    check_that_all_settles();
  }

  [[nodiscard]] ChaosOutcome outcome(std::string violation, bool tells_story) const {
    ChaosOutcome outcome{.violation = std::move(violation),
                         .story = tells_story ? world_.story() : "",
                         .fingerprint = dice_.fingerprint(),
                         .fences = static_cast<int>(world_.fence_calls().size())};
    for (const std::string& job : jobs_) {
      if (const auto& incident = world_.record(job).incident) outcome.incidents += incident->number;
    }
    return outcome;
  }

 private:
  void log(const std::string& what) { world_.tell("** " + what); }
  const std::string& some_job() { return jobs_.at(dice_.below(static_cast<int>(jobs_.size()))); }
  Duration some_time() { return dice_.between(1ms, dice_.chance(50) ? 500ms : longest_fault); }
  Duration some_skew() {
    if (dice_.chance(60)) return {};
    const Duration most = dice_.chance(50) ? Duration(10s) : Duration(1h);
    return dice_.between(-most, most);
  }

  Duration for_a_while(
      const std::string& what, const std::function<void()>& undo = [] {}) {
    const Duration lasts = some_time();
    log(what + " for " + format_duration(lasts));
    ++faults_under_way_;
    dice_.after(lasts, [this, undo] {
      --faults_under_way_;
      undo();
    });
    return lasts;
  }

  JobPolicy some_policy() {
    JobPolicy policy{.sub_healthy_strategy = static_cast<SubHealthyStrategy>(dice_.below(4)),
                     .recover_strategy = {},
                     .process_recovery = ProcessRecovery::on,
                     .fault_scheduling = dice_.chance(70) ? FaultScheduling::grace : FaultScheduling::force,
                     .pod_rescheduling = dice_.chance(50),
                     .fault_retry_times = dice_.chance(75) ? 100 : dice_.below(3),
                     .grace_period = 5s,
                     .wait_reschedule_timeout = 10s,
                     .all_workers_must_succeed = true,
                     .standby_replicas = dice_.chance(20) ? 1 : 0};
    for (int rung = 0; rung <= static_cast<int>(Rung::exit); ++rung) {
      if (static_cast<Rung>(rung) == Rung::exit || dice_.chance(60))
        policy.recover_strategy.push_back(static_cast<Rung>(rung));
    }
    if (dice_.chance(70)) policy.hang_timeout = 3s;
    if (dice_.chance(10)) policy.backoff_limit = 1;
    return policy;
  }

  void submit_job() {
    const JobPolicy policy = some_policy();
    const Script script{.uses_library = dice_.chance(65),
                        .is_sharded = dice_.chance(20),
                        .steps = 30,
                        .checkpoint_every = 6,
                        .step_time = 500ms,
                        .collective_timeout = dice_.chance(40) ? 1s : 12s};
    const std::string name = jobs_.emplace_back("job" + std::to_string(jobs_.size()));
    const Role role{.replicas = 1 + dice_.below(3), .npus = 1 + dice_.below(chips), .command = {"train"}};
    std::string rungs;
    for (const Rung rung : policy.recover_strategy) rungs.append(" ").append(name_of(rung));
    log(fmt::format("{}: {} replicas, library {}, {} retries, {},{}", name, role.replicas,
                    script.uses_library, policy.fault_retry_times, name_of(policy.sub_healthy_strategy),
                    rungs));
    replies_.push_back(world_.offer({.name = name, .roles = {role}, .policy = policy}, script));
  }

  void restart_controller_later(const std::string& how) {
    const Duration skew = some_skew();
    world_.set_controllers_clock(skew);
    for_a_while(fmt::format("controller {} (its clock will be {:+.0f} s)", how, in_seconds(skew)),
                [this] { world_.start_controller(); });
  }

  void restart_agent_later(int node, const std::string& how) {
    const Duration skew = some_skew();
    world_.set_clock(node, skew);
    for_a_while(fmt::format("node-{}'s agent {} (its clock will be {:+.0f} s)", node, how, in_seconds(skew)),
                [this, node] {
                  if (world_.has_power(node)) world_.start_agent(node);
                });
  }

  void power_on_later(int node, const std::string& how) {
    for_a_while(fmt::format("node-{} {}", node, how), [this, node] { world_.start_agent(node); });
  }

  void cut_from_controller(int node) {
    world_.set_reaches_controller(node, false);
    for_a_while(fmt::format("node-{} cut from the controller", node),
                [this, node] { world_.set_reaches_controller(node, true); });
  }

  void harm_npuward(int node) {
    const std::string name = World::name_of_node(node);
    switch (dice_.below(12)) {
      case 0:
        world_.stop_controller();
        return restart_controller_later("killed");
      case 1:
      case 2:
        return world_.crash_controller_after(dice_.below(16),
                                             [this] { restart_controller_later("crashed"); });
      case 3:
        return world_.stall_controller(for_a_while("controller stalled"));
      case 4:
        world_.stop_agent(node);
        return restart_agent_later(node, "killed");
      case 5:
        return world_.crash_agent_after(node, dice_.below(16),
                                        [this, node] { restart_agent_later(node, "crashed"); });
      case 6:
        return world_.stall_agent(node, for_a_while(name + "'s agent stalled"));
      case 7:
        return world_.stall_launchers(node, for_a_while(name + "'s launchers stalled"));
      case 8:
        world_.set_probe_broken(node, true);
        return void(
            for_a_while("no npu-smi on " + name, [this, node] { world_.set_probe_broken(node, false); }));
      case 9:
        for (int each = 1; each <= world_.nodes(); ++each) cut_from_controller(each);
        return;
      default:
        return cut_from_controller(node);
    }
  }

  void set_fault(int node, const char* code) {
    world_.set_fault(node, dice_.below(chips), code);
    for_a_while(fmt::format("{} on node-{}", code, node), [this, node] { world_.clear_faults(node); });
  }

  void harm_a_job(int node) {
    switch (dice_.below(16)) {
      case 0:
      case 1:
      case 2:
        return set_fault(node, codes.at(dice_.below(codes.size())));
      case 3:
        for (int each = 1; each <= world_.nodes(); ++each) set_fault(each, hot);
        return;
      case 4:
        world_.kill_node(node);
        return power_on_later(node, "dead");
      case 5:
      case 6:
      case 7:
        world_.cut_power(node);
        return power_on_later(node, "without power");
      case 8:
        log(fmt::format("launchers of node-{} killed", node));
        return world_.kill_launchers(node);
      case 9:
        return world_.crash_a_launcher_after(
            node, dice_.below(16), [this, node] { log(fmt::format("a launcher of node-{} crashed", node)); });
      case 10:
        world_.set_reaches_controller(node, false);
        world_.set_reaches_peers(node, false);
        return void(for_a_while(fmt::format("node-{} cut from everything", node), [this, node] {
          world_.set_reaches_controller(node, true);
          world_.set_reaches_peers(node, true);
        }));
      default:
        return harm_a_rank(some_job());
    }
  }

  void harm_a_rank(const std::string& job) {
    const std::vector<Rank> ranks = world_.ranks(job);
    if (ranks.empty()) return;
    const Rank& rank = ranks.at(dice_.below(static_cast<int>(ranks.size())));
    Training& training = world_.training(job);
    const bool trains = rank->state == RankProcess::State::training;
    const int harm = dice_.below(trains ? 5 : 2);
    const std::string what =
        fmt::format("{} rank {} on {} {}", job, rank->rank, rank->node,
                    std::array{"killed", "raises", "has a device error", "hangs", "is unkillable"}.at(harm));
    world_.referee().on_job_fault(job);
    if (harm < 4) log(what);
    if (harm == 0) training.signal(rank, SIGKILL);
    if (harm == 1) training.raise(rank, FailureKind::exception);
    if (harm == 2) training.raise(rank, FailureKind::device);
    // With no peer to time out, nothing would ever notice a hang in a script without the library.
    const bool has_witness = rank->world_size > 1 && std::ranges::none_of(ranks, &RankProcess::hangs);
    if (harm < 3 || (!training.script().uses_library && !has_witness)) return;
    rank->hangs = true;
    rank->cannot_die |= harm == 4;
    if (harm < 4) return;
    for_a_while(what, [rank, &training] {
      rank->cannot_die = false;
      if (rank->got_sigkill) training.signal(rank, SIGKILL);
    });
  }

  // An operator whose request may have been lost makes it again.
  void insist(const Request& request) {
    ++faults_under_way_;
    dice_.after(1s, [this, request, reply = world_.ask(request)] {
      --faults_under_way_;
      if (!reply->has_value()) insist(request);
    });
  }

  void make_a_request(int node) {
    const std::string name = World::name_of_node(node);
    const std::string job = some_job();
    const InjectDrill drill{.node = name, .code = codes.at(dice_.below(codes.size())), .lasts = some_time()};
    const CancelJob cancel{{"default", job}, dice_.chance(50)};
    const HoldNode drain{.node = name, .kind = HoldKind::drain};
    switch (dice_.below(8)) {
      case 0:
      case 1:
        world_.referee().on_node_harm(name, Time::max());
        world_.ask(drain);
        return void(for_a_while(name + " drained", [this, name] { insist(ReleaseNode{name}); }));
      case 2:
        world_.referee().on_node_harm(name, Time::max());
        log(fmt::format("a drill of {} on {} for {}", drill.code, name, format_duration(drill.lasts)));
        world_.ask(drill);
        // It would outlast the run if the clock were set back.
        return dice_.after(drill.lasts + 1s,
                           [this, name] { insist(ReportFaults{{{.node = name, .clears = true}}}); });
      case 3:
        world_.referee().on_cancel(job);
        log(job + " cancelled");
        return void(world_.ask(cancel));
      case 4:
        return fence_by_hand(node);
      case 5:
        return submit_job();
      default: {
        const std::array<Request, 4> requests{drill, cancel, drain, FenceNode{name}};
        const std::array strangers{Access::viewer, Access::user, Access::node};
        world_.ask(requests.at(dice_.below(requests.size())),
                   {.name = "stranger", .access = strangers.at(dice_.below(strangers.size()))});
      }
    }
  }

  // The operator vouches only for a node that is off.
  void fence_by_hand(int node) {
    if (dice_.chance(50)) {
      cut_from_controller(node);
    } else {
      world_.cut_power(node);
      power_on_later(node, "without power");
    }
    world_.run_for(3500ms);
    log(fmt::format("an operator fences node-{}", node));
    world_.ask(FenceNode{.node = World::name_of_node(node), .run_command = world_.has_power(node)});
  }

  void check_that_all_settles() {
    const Time limit = dice_.now() + time_to_settle;
    const auto is_quiet = [&] {
      return faults_under_way_ == 0 && world_.launchers_alive() == 0 &&
             std::ranges::all_of(jobs_, [&](const std::string& job) {
               return world_.record(job).uuid.empty() || world_.record(job).ended;
             });
    };
    do {
      world_.run_for(1100ms);
    } while (!is_quiet() && dice_.now() < limit);
    for (std::size_t number = 0; number < jobs_.size(); ++number) {
      const controller::JobRecord& record = world_.record(jobs_[number]);
      // One that was offered to a dying controller may never have been accepted.
      if (replies_[number]->has_value() || !record.uuid.empty())
        world_.referee().check_settled(record, world_.training(jobs_[number]));
    }
    forbid(world_.launchers_alive() > 0, Rule::nothing_left_behind, "a launcher was left behind");
  }

  World world_;
  Timeline& dice_;
  std::vector<std::string> jobs_;
  std::vector<std::shared_ptr<std::optional<Reply>>> replies_;
  int faults_under_way_ = 0;
};

}  // namespace

ChaosOutcome run_chaos(std::uint64_t seed, bool tells_story) {
  std::optional<Chaos> chaos;
  try {
    chaos.emplace(seed).run();
    return chaos->outcome("", tells_story);
  } catch (const Violation& violation) {
    return chaos ? chaos->outcome(violation.what(), true) : ChaosOutcome{violation.what()};
  }
}

}  // namespace npuward::simulation
