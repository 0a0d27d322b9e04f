#include "recovery/controller/advisories.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/stop_signal.h"

namespace npuward::controller {
namespace {

constexpr int close_to_grace_percent = 75;
constexpr std::size_t stops_kept = 256;
// A straggler takes half as long again as the median of its peers, by a margin that noise does not reach.
constexpr int straggler_percent = 150;
constexpr Duration straggler_margin = 20ms;
constexpr Duration straggler_persistence = 10s;
constexpr Duration straggler_fault_lasts = 30min;

struct Timing {
  const InstanceRecord* member;
  std::size_t local_rank;
  int rank;
  Duration compute;
};

std::vector<Timing> compute_times(const Job& job) {
  std::vector<Timing> timings;
  for (const InstanceRecord* member : job.members()) {
    const InstanceStatus& status = job.last_status(*member);
    if (status.pace.compute.size() != status.ranks.size()) return {};
    for (std::size_t local = 0; local < status.ranks.size(); ++local) {
      timings.push_back({member, local, status.ranks[local].rank, status.pace.compute[local]});
    }
  }
  std::ranges::sort(timings, {}, &Timing::compute);
  return timings;
}

void report_straggler(Job& job, const Timing& timing, Duration typical) {
  const InstanceRecord& member = *timing.member;
  const std::string finding = fmt::format("rank {} takes {} a step where its peers take {}", timing.rank,
                                          format_duration(timing.compute), format_duration(typical));
  job.warn("Straggler", fmt::format("{}: {}", member.node, finding));
  if (!job.policy.straggler_is_sub_healthy || member.chips.empty()) return;
  job.fleet.impose(job.node_of(member),
                   {.id = "straggler",
                    .chip = member.chips[timing.local_rank % member.chips.size()].logic_id,
                    .fault = {.level = FaultLevel::sub_health, .meaning = finding},
                    .actor = "controller",
                    .until = job.now + straggler_fault_lasts});
}

}  // namespace

void warn_of_missing_handlers(Job& job) {
  const SubHealthyStrategy strategy = job.policy.sub_healthy_strategy;
  if (strategy != SubHealthyStrategy::grace_exit && strategy != SubHealthyStrategy::hot_switch) return;
  std::vector<int> lacking;
  for (const InstanceRecord* member : job.members()) {
    for (const RankStatus& rank : job.last_status(*member).ranks) {
      if (rank.handles_sigterm == false) lacking.push_back(rank.rank);
    }
  }
  const std::string signal = stop_signal_name(job.policy.stop_signal);
  const std::string warned = "no handler";
  if (!lacking.empty() && job.first_time(warned)) {
    job.warn("NoSigtermHandler",
             fmt::format("no {} handler in {}, so {} would stop the job without a save; most frameworks save "
                         "only when told to, such as Megatron with --exit-signal-handler",
                         signal, describe_ranks(lacking), name_of(strategy)));
  }
  const bool was_warned = std::ranges::find(job.record.noted, warned) != job.record.noted.end();
  const bool all_have_one = job.all_members([](const InstanceStatus& status) {
    return !status.ranks.empty() && std::ranges::all_of(status.ranks, [](const RankStatus& rank) {
      return rank.handles_sigterm == true;
    });
  });
  if (was_warned && all_have_one && job.first_time("handler")) {
    job.note("SigtermHandler", "every rank now has a " + signal + " handler");
  }
}

std::string grace_warning(Duration grace_period, Duration slowest_save) {
  if (slowest_save == 0s || slowest_save * 100 < grace_period * close_to_grace_percent) return {};
  return fmt::format("the grace period of {} is {} the slowest save seen, {}{}; raise it",
                     format_duration(grace_period), slowest_save >= grace_period ? "below" : "close to",
                     slowest_save >= grace_period ? "over " : "", format_duration(slowest_save));
}

void review_stops(Job& job) {
  std::map<SaveOutcome, std::vector<RankStop>> by_outcome;
  Incident* incident = job.open_incident();
  const std::string signal = stop_signal_name(job.policy.stop_signal);
  bool was_asked_to_save = false;
  for (const InstanceRecord* member : job.members()) {
    was_asked_to_save |= member->directive.goal == Goal::stop && !member->directive.group_is_broken;
    for (RankStop stop : job.last_status(*member).stops) {
      stop.node = member->node;
      if (incident != nullptr && incident->stops.size() < stops_kept) incident->stops.push_back(stop);
      by_outcome[stop.outcome].push_back(std::move(stop));
    }
  }
  for (const auto& [outcome, stops] : by_outcome) {
    std::vector<int> numbers;
    for (const RankStop& stop : stops) numbers.push_back(stop.rank);
    const std::string ranks = describe_ranks(numbers);
    const RankStop& slowest = *std::ranges::max_element(stops, {}, &RankStop::signal_to_exit);
    const std::string took = format_duration(slowest.signal_to_exit);
    if (outcome != SaveOutcome::not_saved && was_asked_to_save)
      job.record.slowest_save = std::max(job.record.slowest_save, slowest.signal_to_exit);
    if (outcome == SaveOutcome::saved) {
      job.note("Saved", fmt::format("{} saved and exited within {} of {}", ranks, took, signal));
    } else if (outcome == SaveOutcome::killed) {
      job.warn("Killed",
               fmt::format("{} not saved: still running {} after {}, and killed", ranks, took, signal));
    } else if (was_asked_to_save) {
      job.warn("NotSaved", fmt::format("{} not saved: {}", ranks,
                                       slowest.exit.empty() ? "no " + signal + " handler"
                                                            : "ended with " + slowest.exit));
    }
  }
  // Without the library a dump is only a request, which the ranks may not have met.
  const bool dump_failed = job.record.recovery.rung == Rung::dump && !job.record.recovery.uses_library &&
                           !by_outcome.contains(SaveOutcome::saved);
  if (incident != nullptr && dump_failed) incident->strategy = name_of(Rung::exit);
  const std::string warning = grace_warning(job.policy.grace_period, job.record.slowest_save);
  if (!warning.empty() && was_asked_to_save) job.warn("GracePeriodTight", warning);
}

void watch_stragglers(Job& job, SlowRanks& slow) {
  const std::vector<Timing> timings = compute_times(job);
  SlowRanks still_slow;
  for (const Timing& timing : timings) {
    const Duration typical = timings[(timings.size() - 1) / 2].compute;
    if (timing.compute * 100 < typical * straggler_percent || timing.compute - typical < straggler_margin)
      continue;
    const Time since = still_slow[timing.rank] = slow.try_emplace(timing.rank, job.now).first->second;
    if (job.now - since >= straggler_persistence &&
        job.first_time(fmt::format("straggler {}", timing.rank))) {
      report_straggler(job, timing, typical);
    }
  }
  slow = std::move(still_slow);
}

}  // namespace npuward::controller
