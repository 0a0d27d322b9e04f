#include "tests/simulation/chaos.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "tests/simulation/world.h"

namespace npuward::simulation {
namespace {

constexpr int chips = 2;
constexpr auto codes = std::to_array({"80E20207", "80E20207", "80818C00", "80BB8000", "80E01801"});

class Chaos {
 public:
  explicit Chaos(std::uint64_t seed)
      : world_(seed, 3 + static_cast<int>(seed % 3), chips, {.breaker = {.enabled = false}}),
        dice_(world_.timeline) {}

  void run() {
    // In some runs only npuward itself suffers, and then no job may notice.
    harms_jobs_ = dice_.chance(75);
    for (int count = 1 + dice_.below(2); count > 0; --count) submit_job();
    world_.run_until(
        [&] {
          return std::ranges::all_of(
              jobs_, [&](const auto& job) { return world_.record(job).generation.number > 0; });
        },
        10s);
    world_.weather = {.loss_percent = dice_.below(3) * 10,
                      .duplication_percent = dice_.below(3) * 10,
                      .most_delay = dice_.chance(50) ? 2ms : 300ms,
                      .store_failure_percent = dice_.below(2) * 10};
    for (int faults = 1 + dice_.below(8); faults > 0; --faults) {
      world_.run_for(dice_.between(0s, dice_.chance(50) ? 100ms : 6000ms));
      const int node = 1 + dice_.below(world_.nodes());
      harms_jobs_&& dice_.chance(65) ? harm_a_job(node) : harm_npuward(node);
    }
    world_.run_for(longest_fault);
    world_.weather = {};
    check_that_all_settles();
  }

  [[nodiscard]] std::string story() const {
    std::vector<std::string> lines;
    const std::string all = faults_ + world_.story();
    for (std::size_t start = 0; start < all.size(); start += lines.back().size())
      lines.push_back(all.substr(start, all.find('\n', start) + 1 - start));
    std::ranges::stable_sort(lines, {}, [](const std::string& line) { return line.substr(0, 8); });
    std::string story;
    for (const std::string& line : lines) story += line;
    return story;
  }

 private:
  static constexpr Duration longest_fault = 30s;

  void log(const std::string& what) {
    faults_ += fmt::format("{:8.3f} ** {}\n", in_seconds(dice_.now() - began_), what);
  }

  void for_a_while(const std::string& what, const std::function<void()>& undo) {
    const Duration lasts = dice_.between(1ms, dice_.chance(50) ? 500ms : longest_fault);
    log(fmt::format("{} for {}", what, format_duration(lasts)));
    dice_.after(lasts, undo);
  }

  void submit_job() {
    JobPolicy policy{.sub_healthy_strategy = static_cast<SubHealthyStrategy>(dice_.below(4)),
                     .recover_strategy = {},
                     .process_recovery = ProcessRecovery::on,
                     .fault_scheduling = dice_.chance(70) ? FaultScheduling::grace : FaultScheduling::force,
                     .pod_rescheduling = dice_.chance(50),
                     .fault_retry_times = 100,
                     .grace_period = 5s,
                     .wait_reschedule_timeout = 10s,
                     .all_workers_must_succeed = true,
                     .standby_replicas = dice_.chance(20) ? 1 : 0};
    std::string rungs;
    for (int rung = 0; rung <= static_cast<int>(Rung::exit); ++rung) {
      if (static_cast<Rung>(rung) != Rung::exit && dice_.chance(40)) continue;
      policy.recover_strategy.push_back(static_cast<Rung>(rung));
      rungs += fmt::format(" {}", name_of(policy.recover_strategy.back()));
    }
    if (dice_.chance(50)) policy.hang_timeout = 3s;
    const Script script{.uses_library = dice_.chance(65),
                        .is_sharded = dice_.chance(20),
                        .steps = 100,
                        .checkpoint_every = 20,
                        .step_time = 250ms};
    const std::string name = jobs_.emplace_back(fmt::format("job{}", jobs_.size()));
    const int replicas = 1 + dice_.below(3);
    log(fmt::format("{}: {} replicas, library {}, {},{}", name, replicas, script.uses_library,
                    name_of(policy.sub_healthy_strategy), rungs));
    world_.submit(name, replicas, 1 + dice_.below(chips), policy, script);
  }

  void harm_npuward(int node) {
    switch (dice_.below(4)) {
      case 0:
        world_.stop_controller();
        return for_a_while("no controller", [this] { world_.start_controller(); });
      case 1:
        world_.stop_agent(node);
        return for_a_while(fmt::format("no agent on node-{}", node),
                           [this, node] { world_.start_agent(node); });
      case 2:
        world_.set_probe_broken(node, true);
        return for_a_while(fmt::format("no npu-smi on node-{}", node),
                           [this, node] { world_.set_probe_broken(node, false); });
      default:
        world_.set_reaches_controller(node, false);
        return for_a_while(fmt::format("node-{} cut from the controller", node),
                           [this, node] { world_.set_reaches_controller(node, true); });
    }
  }

  void harm_a_job(int node) {
    ++harms_;
    switch (dice_.below(8)) {
      case 0:
      case 1: {
        const char* code = codes.at(dice_.below(codes.size()));
        world_.set_fault(node, dice_.below(chips), code);
        return for_a_while(fmt::format("{} on node-{}", code, node),
                           [this, node] { world_.clear_faults(node); });
      }
      case 2:
        world_.kill_node(node);
        return for_a_while(fmt::format("node-{} dead", node), [this, node] { world_.start_agent(node); });
      case 3:
        log(fmt::format("launchers of node-{} killed", node));
        return world_.kill_launchers(node);
      case 4:
        world_.set_reaches_controller(node, false);
        world_.set_reaches_peers(node, false);
        return for_a_while(fmt::format("node-{} cut from everything", node), [this, node] {
          world_.set_reaches_controller(node, true);
          world_.set_reaches_peers(node, true);
        });
      default:
        return harm_a_rank(jobs_.at(dice_.below(static_cast<int>(jobs_.size()))));
    }
  }

  void harm_a_rank(const std::string& job) {
    const std::vector<Rank> ranks = world_.ranks(job);
    if (ranks.empty()) return;
    const Rank& rank = ranks.at(dice_.below(static_cast<int>(ranks.size())));
    Training& training = world_.training(job);
    const int harm = dice_.below(4);
    log(fmt::format("{} rank {} on {} {}", job, rank->rank, rank->node,
                    std::array{"killed", "raises", "has a device error", "hangs"}.at(harm)));
    if (harm == 0) training.signal(rank, SIGKILL);
    if (harm == 1) training.raise(rank, FailureKind::exception);
    if (harm == 2 && rank->state == RankProcess::State::training) training.raise(rank, FailureKind::device);
    // Nothing would ever notice a hang in a script without the library.
    if (harm == 3 && training.script().uses_library && rank->state == RankProcess::State::training)
      rank->hangs = true;
  }

  void check_that_all_settles() {
    for (const std::string& job : jobs_) {
      if (!world_.run_until([&] { return world_.record(job).ended.has_value(); })) {
        throw Violation(fmt::format("{} is still {}", job, name_of(world_.record(job).phase)));
      }
      const controller::JobRecord& record = world_.record(job);
      if (!record.verdict || record.verdict->state != JobState::succeeded)
        throw Violation(job + " did not succeed");
      if (!world_.training(job).has_finished()) throw Violation(job + " succeeded without finishing");
      if (harms_ == 0 && (record.generation.number != 1 || record.incident))
        throw Violation(job + " was disturbed by npuward's own faults");
      if (record.budgets.retries_used > harms_)
        throw Violation(job + " was charged more often than it was harmed");
      if (record.budgets.retries_used < 0) throw Violation(job + " was refunded more than it was charged");
    }
    if (!world_.run_until([&] { return world_.launchers_alive() == 0; }, 1min))
      throw Violation("a launcher was left behind");
  }

  World world_;
  Timeline& dice_;
  Time began_ = dice_.now() - 2s;
  std::vector<std::string> jobs_;
  std::string faults_;
  bool harms_jobs_ = false;
  int harms_ = 0;
};

}  // namespace

ChaosOutcome run_chaos(std::uint64_t seed) {
  Chaos chaos(seed);
  try {
    chaos.run();
    return {"", chaos.story()};
  } catch (const Violation& violation) {
    return {violation.what(), chaos.story()};
  }
}

}  // namespace npuward::simulation
