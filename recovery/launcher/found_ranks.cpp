#include "recovery/launcher/found_ranks.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "recovery/launcher/rank_finder.h"

namespace npuward::launcher {
namespace {

constexpr std::size_t endings_kept = 1024;

std::string identity_of(const Finding& finding) {
  if (finding.rank) return "rank " + std::to_string(*finding.rank);
  // A later run of an inner launcher speaks for an earlier one, whatever its arguments.
  if (finding.is_inner_launcher) return "the inner launcher";
  std::string identity;
  for (const std::string& argument : finding.process->arguments) identity += argument + ' ';
  return identity;
}

}  // namespace

void FoundRanks::update(const std::vector<ProcessInfo>& processes) {
  const std::vector<Finding> findings = find_ranks(processes, context_.order.launch.main.environment);
  const auto is_same = [](const Found& found, const ProcessInfo& process) {
    return found.status.pid == process.pid && found.start_ticks == process.start_ticks;
  };
  // One that is still there but no longer qualifies was a wrong guess. One that is gone has an exit on its
  // way.
  std::erase_if(alive_, [&](const auto& entry) {
    return std::ranges::any_of(processes,
                               [&](const ProcessInfo& process) { return is_same(entry.second, process); }) &&
           std::ranges::none_of(
               findings, [&](const Finding& finding) { return is_same(entry.second, *finding.process); });
  });

  int next_rank = context_.directive().seat.chips_before;
  for (const Finding& finding : findings) {
    const ProcessInfo& process = *finding.process;
    auto known =
        std::ranges::find_if(alive_, [&](const auto& entry) { return is_same(entry.second, process); });
    if (known == alive_.end()) {
      const Found found{.status = {.rank = next_rank, .pid = process.pid},
                        .start_ticks = process.start_ticks,
                        .first_seen = context_.now};
      known = alive_.emplace(context_.new_key(), found).first;
      context_.actions.emplace_back(Track{known->first, process.pid, process.start_ticks});
    }
    ++next_rank;
    Found& found = known->second;
    found.status.rank = finding.rank.value_or(found.status.rank);
    found.identity = identity_of(finding);
    found.is_inner_launcher = finding.is_inner_launcher;
    found.is_certain |= finding.is_certain;
    found.had_company |= findings.size() > 1;
    found.inner_launcher = finding.inner_launcher;
  }
}

void FoundRanks::on_exit(const Exited& exited) {
  auto entry = alive_.extract(exited.key);
  if (!entry || !exited.status) return;
  const Found& found = entry.mapped();
  const bool failed = !exited.status->is_success();
  if (stopping_) {
    if (failed) hold_back_inner_launcher(found.inner_launcher);
    return;
  }

  Ending ending{.is_certain = found.is_certain,
                .lived_alone = found.had_company ? 0s : context_.now - found.first_seen};
  if (failed) {
    const std::string who =
        found.is_inner_launcher ? found.identity : "rank " + std::to_string(found.status.rank);
    ending.failure =
        Failure{.kind = FailureKind::exit,
                .generation = context_.status.generation,
                .time = context_.now,
                .rank = found.is_inner_launcher ? std::nullopt : std::optional(found.status.rank),
                .pid = found.status.pid,
                .summary = who + " ended with " + exited.status->text,
                .evidence = exited.last_output,
                .exit_code = exited.status->shell_code()};
    // With no launcher above them, nothing else would tell the remaining ranks. A script that ends its own
    // helpers uses SIGTERM.
    const bool is_unsupervised = found.is_certain && !found.is_inner_launcher && found.inner_launcher == 0;
    if (is_unsupervised && any_alive(true) && exited.status->signal != SIGTERM)
      context_.record(*ending.failure);
  } else if (found.is_inner_launcher) {
    // It has dealt with whatever befell its ranks.
    endings_.clear();
  }
  if (endings_.size() < endings_kept || endings_.contains(found.identity))
    endings_[found.identity] = std::move(ending);
}

// On seeing one rank exit badly, as with status 143, torchrun would kill the others within 30 s, in mid-save.
void FoundRanks::hold_back_inner_launcher(int pid) {
  for (auto& [key, found] : alive_) {
    if (found.status.pid == pid && any_alive() && !std::exchange(found.held_back, true)) {
      context_.actions.emplace_back(Signal{key, SIGSTOP});
    }
  }
}

void FoundRanks::resume_inner_launchers() {
  for (auto& [key, found] : alive_) {
    if (std::exchange(found.held_back, false)) context_.actions.emplace_back(Signal{key, SIGCONT});
  }
}

void FoundRanks::stop(GracefulStop& stop, const VitalSigns& signs) {
  stopping_ = true;
  for (const auto& [key, found] : alive_) {
    if (!found.is_inner_launcher) stop.signal(key, found.status, signs.handles_sigterm(found.status.pid));
  }
}

std::vector<RankStatus> FoundRanks::statuses() const {
  std::vector<RankStatus> ranks;
  for (const auto& [key, found] : alive_) {
    if (!found.is_inner_launcher) ranks.push_back(found.status);
  }
  return ranks;
}

bool FoundRanks::any_alive(bool certain_only) const {
  return std::ranges::any_of(alive_, [&](const auto& entry) {
    return !entry.second.is_inner_launcher && (entry.second.is_certain || !certain_only);
  });
}

std::optional<Failure> FoundRanks::hidden_failure() const {
  const bool any_certain =
      std::ranges::any_of(endings_, [](const auto& entry) { return entry.second.is_certain; });
  if (!any_certain) {
    // Among steps that ran one after another, training is the one that took longest.
    const auto main =
        std::ranges::max_element(endings_, {}, [](const auto& entry) { return entry.second.lived_alone; });
    return main == endings_.end() || main->second.lived_alone == 0s ? std::nullopt : main->second.failure;
  }
  std::optional<Failure> first;
  for (const auto& [identity, ending] : endings_) {
    if (ending.is_certain && ending.failure && (!first || ending.failure->time < first->time))
      first = ending.failure;
  }
  return first;
}

}  // namespace npuward::launcher
