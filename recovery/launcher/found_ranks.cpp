#include "recovery/launcher/found_ranks.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "recovery/launcher/rank_finder.h"
#include "recovery/launcher/traceback.h"

namespace npuward::launcher {
namespace {

constexpr std::size_t endings_kept = 1024;
// A program that ran this long and succeeded was the training, not a step before it.
constexpr Duration shortest_training = 10s;
constexpr Duration longest_failure_to_start = 1s;

// Before Linux 6.15, only a process's parent learns its status. What it printed last has to do instead.
Exited by_traceback(const std::string& last_output) {
  return {.status = ExitStatus{.code = 1, .text = "an uncaught exception"}, .last_output = last_output};
}

std::string joined(const std::vector<std::string>& arguments) {
  std::string line;
  for (const std::string& argument : arguments) line += argument + ' ';
  return line;
}

std::string identity_of(const Finding& finding) {
  // A later run of an inner launcher speaks for an earlier one, whatever its arguments.
  if (finding.is_inner_launcher) return "the inner launcher";
  return finding.rank && finding.is_certain ? "rank " + std::to_string(*finding.rank)
                                            : joined(finding.process->arguments);
}

// The interpreter and the script, give or take a flag.
bool is_same_program(const std::vector<std::string>& one, const std::vector<std::string>& other) {
  const auto script = [](const std::vector<std::string>& arguments) {
    const auto found = std::find_if(arguments.begin() + 1, arguments.end(),
                                    [](const std::string& word) { return !word.starts_with('-'); });
    return found == arguments.end() ? arguments.front() : *found;
  };
  return script(one) == script(other);
}

}  // namespace

// A rank's data loaders and helpers become our children when it dies, and look much as it did.
bool FoundRanks::is_left_behind(const ProcessInfo& orphan) const {
  if (std::ranges::any_of(alive_, [&](const auto& entry) { return entry.second.status.pid == orphan.pid; }))
    return false;
  return context_.status.run > 0 || below_ranks_.contains({orphan.pid, orphan.start_ticks}) ||
         endings_.contains(joined(orphan.arguments)) || endings_.contains("rank " + orphan.rank);
}

void FoundRanks::update(const std::vector<ProcessInfo>& processes, int command) {
  const int launcher = processes.empty() ? 0 : processes.front().parent;
  const std::vector<ProcessInfo> eligible = subtrees(processes, [&](const ProcessInfo& process) {
    return process.parent == launcher && (process.pid == command || !is_left_behind(process));
  });
  const std::vector<Finding> findings = find_ranks(eligible, context_.order.launch.main.environment);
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
  std::set<int> rank_pids;
  for (const Finding& finding : findings) {
    const ProcessInfo& process = *finding.process;
    auto known =
        std::ranges::find_if(alive_, [&](const auto& entry) { return is_same(entry.second, process); });
    if (known == alive_.end()) {
      const Found found{.status = {.rank = next_rank, .pid = process.pid},
                        .start_ticks = process.start_ticks,
                        .first_seen = context_.now,
                        .output_before = output_bytes_};
      known = alive_.emplace(context_.new_key(), found).first;
      context_.actions.emplace_back(Track{known->first, process.pid, process.start_ticks});
    }
    ++next_rank;
    Found& found = known->second;
    found.status.rank = finding.rank.value_or(found.status.rank);
    // A rank is no less certain for having outlived its peers.
    const bool stays_certain = found.is_certain && !found.is_inner_launcher && !finding.is_certain;
    if (!stays_certain) found.identity = identity_of(finding);
    found.is_certain = stays_certain || finding.is_certain;
    found.is_inner_launcher = finding.is_inner_launcher;
    found.inner_launcher = finding.inner_launcher;
    found.arguments = process.arguments;
    if (!finding.is_inner_launcher && !process.program.ends_with("sh")) rank_pids.insert(process.pid);
  }

  const auto is_below_a_rank = [&](const ProcessInfo& process) {
    const bool is_orphan = std::ranges::find(processes, process.parent, &ProcessInfo::pid) == processes.end();
    return rank_pids.contains(process.parent) ||
           (is_orphan && below_ranks_.contains({process.pid, process.start_ticks}));
  };
  std::set<ProcessId> below_ranks;
  for (const ProcessInfo& process : subtrees(processes, is_below_a_rank))
    below_ranks.emplace(process.pid, process.start_ticks);
  below_ranks_ = std::move(below_ranks);
}

void FoundRanks::on_exit(const Exited& exited) {
  auto entry = alive_.extract(exited.key);
  if (!entry) return;
  const Found& found = entry.mapped();
  if (stopping_) {
    if (exited.status && !exited.status->is_success()) hold_back_inner_launcher(found.inner_launcher);
    return;
  }
  const bool has_raised = !exited.status && ends_in_fatal_traceback(exited.last_output);
  unexplained_ = exited.status || has_raised ? std::nullopt : std::optional(found);
  judge(found, has_raised ? by_traceback(exited.last_output) : exited);
}

void FoundRanks::reconsider(const std::string& last_words) {
  if (!unexplained_ || output_bytes_ <= unexplained_->output_before || !ends_in_fatal_traceback(last_words))
    return;
  judge(*unexplained_, by_traceback(last_words));
  unexplained_.reset();
}

void FoundRanks::judge(const Found& found, const Exited& exited) {
  const bool has_twin = std::ranges::any_of(
      alive_, [&](const auto& other) { return is_same_program(other.second.arguments, found.arguments); });
  Ending ending{.is_certain = found.is_certain, .lived = context_.now - found.first_seen};
  if (!exited.status || exited.status->is_success()) {
    note_success(found);
    saw_a_success_ |= exited.status || ending.lived >= longest_failure_to_start;
  } else if (found.is_certain || (!found.outlived_a_success && exited.status->signal != SIGTERM)) {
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
    const bool only_twins_remain = has_twin && std::ranges::all_of(alive_, [&](const auto& other) {
                                     return is_same_program(other.second.arguments, found.arguments);
                                   });
    ending.is_certain |= only_twins_remain && !saw_a_success();
    // With no launcher above them, nothing else would tell the remaining ranks.
    if (found.is_certain && has_twin && !found.is_inner_launcher && found.inner_launcher == 0)
      context_.record(*ending.failure);
  }
  if (endings_.size() < endings_kept || endings_.contains(found.identity))
    endings_[found.identity] = std::move(ending);
}

void FoundRanks::note_success(const Found& found) {
  longest_success_ = std::max(longest_success_.value_or(0s), context_.now - found.first_seen);
  for (auto& [key, other] : alive_)
    other.outlived_a_success |= !is_same_program(other.arguments, found.arguments);
  // It has dealt with whatever befell its ranks.
  if (found.is_inner_launcher)
    std::erase_if(endings_, [](const auto& entry) { return entry.second.failure.has_value(); });
}

// On seeing one rank exit badly, as with status 143, torchrun would kill the others within 30 s, in mid-save.
void FoundRanks::hold_back_inner_launcher(int pid) {
  for (auto& [key, found] : alive_) {
    if (found.status.pid == pid && any_alive() && !std::exchange(found.held_back, true))
      context_.actions.emplace_back(Signal{key, SIGSTOP});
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

bool FoundRanks::any_alive() const {
  return std::ranges::any_of(alive_, [](const auto& entry) { return !entry.second.is_inner_launcher; });
}

bool FoundRanks::is_still_training() const {
  const bool has_trained = context_.status.run > 0 || longest_success_ >= shortest_training;
  return std::ranges::any_of(alive_, [&](const auto& entry) {
    const Found& found = entry.second;
    if (found.is_certain) return true;
    // Only Python is taken for training without more to go on, since scripts leave all sorts of daemons
    // behind.
    const bool is_python = found.arguments.front().find("python") != std::string::npos;
    return is_python && !has_trained && !found.outlived_a_success && !hidden_failure();
  });
}

std::optional<Failure> FoundRanks::hidden_failure() const {
  if (std::ranges::none_of(endings_, [](const auto& entry) { return entry.second.is_certain; })) {
    // Among programs that may each have been the training, it is the one that took longest.
    const auto main =
        std::ranges::max_element(endings_, {}, [](const auto& entry) { return entry.second.lived; });
    return main == endings_.end() || context_.status.run > 0 ? std::nullopt : main->second.failure;
  }
  std::optional<Failure> first;
  for (const auto& [identity, ending] : endings_) {
    if (ending.is_certain && ending.failure && (!first || ending.failure->time < first->time))
      first = ending.failure;
  }
  return first;
}

}  // namespace npuward::launcher
