#include "recovery/launcher/rank_group.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "recovery/launcher/rank_environment.h"
#include "recovery/launcher/rank_finder.h"

namespace npuward::launcher {
namespace {

constexpr Duration stack_timeout = 150ms;
constexpr Duration inspection_interval = 5s;
constexpr Duration leftovers_timeout = 10s;
constexpr std::size_t stack_limit = 8192;
constexpr std::size_t summary_limit = 300;

bool contains(const std::vector<int>& numbers, int number) {
  return std::ranges::find(numbers, number) != numbers.end();
}

// The last unindented line of a traceback's last frame names the error.
std::string headline(std::string_view text) {
  if (const auto frame = text.rfind("  File \""); frame != std::string_view::npos) {
    text.remove_prefix(frame);
    while (text.starts_with(' ') && text.find('\n') != std::string_view::npos)
      text.remove_prefix(text.find('\n') + 1);
  }
  return std::string(text.substr(0, std::min(text.find('\n'), summary_limit)));
}

}  // namespace

RankGroup::RankGroup(Context& context, StandbyPool& pool, RankCommand command)
    : context_(context), pool_(pool), command_(std::move(command)) {
  pool_.serve(command_);
}

void RankGroup::steer() {
  const Goal goal = context_.directive().goal;
  if (goal == Goal::warm) {
    pool_.adopt_preludes(context_.directive().preludes);
    pool_.refill(true);
    return;
  }
  if (ranks_.empty() && (goal == Goal::prepare || goal == Goal::train)) {
    ranks_.resize(command_.count);
    for (int local = 0; local < command_.count; ++local) start(local);
  }
  for (int local = 0; std::cmp_less(local, ranks_.size()); ++local) steer_rank(local);
  const bool recovering = std::ranges::any_of(ranks_, [](const Rank& rank) {
    return rank.status.recoverable && rank.status.phase != RankPhase::training;
  });
  if (goal == Goal::train && !recovering && (stepped_in_generation_ || !reports_steps())) pool_.refill(false);
}

void RankGroup::start(int local_rank) {
  const auto start = pool_.start_rank(local_rank);
  ranks_[local_rank] = {.key = start.key,
                        .status = {.pid = start.pid, .started_warm = start.warm},
                        .generation = context_.directive().generation.number};
}

void RankGroup::replace(int local_rank) {
  Rank& rank = ranks_[local_rank];
  if (leftovers_.clear(rank.key)) return start(local_rank);
  if (!rank.replace_by) rank.replace_by = context_.now + leftovers_timeout;
  if (!context_.reached(*rank.replace_by)) return;
  rank.replace_by = Time::max();
  record_failure(rank, FailureKind::command, "left a process behind that will not die", "", 1);
}

void RankGroup::steer_rank(int local_rank) {
  const Directive& directive = context_.directive();
  Rank& rank = ranks_[local_rank];
  // A rank that fails in this generation stays dead until the controller has answered with another.
  if (directive.goal == Goal::train && rank.generation < directive.generation.number && !rank.succeeded) {
    if (rank.status.phase == RankPhase::exited) {
      replace(local_rank);
    } else if ((rank.doomed || contains(directive.replace_pids, rank.status.pid)) && !rank.killed) {
      rank.doomed = rank.killed = true;
      context_.actions.emplace_back(Signal{rank.key, SIGKILL});
    }
  }
  if (directive.goal <= Goal::train)
    rank.status.rank = rank_layout(context_.order, command_).first + local_rank;
  if (rank.status.recoverable && !rank.doomed && rank.status.phase < RankPhase::detached) pass_on_order(rank);
  rank.status.overdue =
      rank.status.phase == RankPhase::leaving && !rank.doomed && context_.reached(rank.leave_by);
}

void RankGroup::pass_on_order(Rank& rank) {
  const Directive& directive = context_.directive();
  const Generation& generation = directive.generation;
  const std::pair order(directive.goal, generation.number);
  if (directive.goal < Goal::train || rank.told == order) return;
  rank.told = order;

  rank::Order message = rank::Leave{generation.number};
  if (directive.goal == Goal::train) {
    message = rank::Join{.generation = generation.number,
                         .rank = rank.status.rank,
                         .world_size = rank_layout(context_.order, command_).world_size,
                         .store_host = generation.address,
                         .store_port = generation.store_port,
                         .refresh = contains(directive.refresh_pids, rank.status.pid),
                         .committed_step = context_.committed_step()};
  } else if (directive.goal == Goal::pause) {
    message = rank::Pause{generation.number, directive.ranks};
  } else if (directive.goal == Goal::dump && contains(directive.ranks, rank.status.rank)) {
    message = rank::Dump{generation.number, directive.ranks, generation.address, generation.store_port};
  }
  context_.actions.emplace_back(TellRank{rank.key, std::move(message)});

  // A pause lets the step finish, and may write a checkpoint, so it is timed as training is.
  if (directive.goal == Goal::pause) return;
  if (rank.status.phase != RankPhase::leaving) rank.leave_by = context_.now + clock_.leave_timeout();
  rank.status.phase = RankPhase::leaving;
  stepped_in_generation_ = false;
}

void RankGroup::watch_progress(const VitalSigns& signs) {
  const auto is_training = [](const Rank& rank) {
    return rank.status.phase == RankPhase::training && !rank.doomed;
  };
  const Duration timeout = clock_.hang_timeout(context_.order);
  if (!std::ranges::any_of(ranks_, is_training) || !context_.reached(clock_.last_progress() + timeout)) {
    if (!inspected_) return;
    inspected_.reset();
    context_.status.stalled_for.reset();
    for (Rank& rank : ranks_) rank.status.standstill.reset();
    return;
  }
  if (!inspected_ || context_.reached(*inspected_ + inspection_interval)) {
    inspected_ = context_.now;
    for (Rank& rank : ranks_) {
      rank.stack.reset();
      if (rank.attached) context_.actions.emplace_back(TellRank{rank.key, rank::Inspect{}});
    }
  }
  const bool all_answered = std::ranges::all_of(ranks_, [&](const Rank& rank) {
    return rank.stack || !rank.attached || signs.is_suspended(rank.status.pid);
  });
  if (all_answered || context_.reached(*inspected_ + stack_timeout)) publish_standstill(signs, timeout);
}

void RankGroup::publish_standstill(const VitalSigns& signs, Duration timeout) {
  context_.status.stalled_for = timeout;
  for (Rank& rank : ranks_) {
    if (rank.status.phase == RankPhase::exited) continue;
    const bool waits = rank.stack && rank.stack->waiting;
    const char* silence =
        signs.is_suspended(rank.status.pid) ? "(stopped by a signal)\n" : "(did not answer)\n";
    rank.status.standstill = {.answered = rank.stack.has_value(),
                              .waits_for_peers = waits,
                              .computing = !waits && signs.is_active(context_.now, rank.status.pid),
                              .stack = rank.stack ? rank.stack->text.substr(0, stack_limit) : silence};
  }
}

// Under --no-python, what we started may be only a shell around the rank.
bool RankGroup::stop_behind_wrapper(const Rank& rank, GracefulStop& stop,
                                    const std::vector<ProcessInfo>& processes) {
  const auto family =
      subtrees(processes, [&](const ProcessInfo& process) { return process.pid == rank.status.pid; });
  bool found_any = false;
  for (const Finding& finding : find_ranks(family, {})) {
    const ProcessInfo& process = *finding.process;
    if (finding.is_inner_launcher || process.pid == rank.status.pid) continue;
    const Key key = context_.new_key();
    context_.actions.emplace_back(Track{key, process.pid, process.start_ticks});
    stop.signal(key, {.rank = rank.status.rank, .pid = process.pid}, process.handles_sigterm);
    found_any = true;
  }
  return found_any;
}

void RankGroup::stop(GracefulStop& stop, const VitalSigns& signs, const std::vector<ProcessInfo>& processes) {
  stopping_ = true;
  for (const Rank& rank : ranks_) {
    // One that has raised an error of its own is exiting already, and a signal would cut its clean-up short.
    if (rank.status.phase == RankPhase::exited || (rank.doomed && !rank.lost_peers)) continue;
    if (contains(context_.directive().replace_pids, rank.status.pid)) {
      context_.actions.emplace_back(Signal{rank.key, SIGKILL});
      continue;
    }
    if (rank.status.recoverable && context_.directive().group_is_broken) {
      context_.actions.emplace_back(TellRank{rank.key, rank::Leave{rank.generation}});
    }
    if (command_.python.empty() && stop_behind_wrapper(rank, stop, processes)) continue;
    stop.signal(rank.key, rank.status, signs.handles_sigterm(rank.status.pid));
  }
}

// Before any cutting short, which could leave part of one.
std::string RankGroup::without_secrets(std::string text) const {
  blank_out(text, context_.order.launch.secrets);
  return text;
}

RankGroup::Rank* RankGroup::find(Key key) {
  const auto found = std::ranges::find(ranks_, key, &Rank::key);
  return found == ranks_.end() ? nullptr : &*found;
}

void RankGroup::on(const Started& started) {
  if (Rank* rank = find(started.key)) rank->status.pid = started.pid;
}

void RankGroup::on(const Exited& exited) {
  leftovers_.on(exited);
  Rank* rank = find(exited.key);
  if (rank == nullptr) return;
  leftovers_.on_rank_exit();
  const ExitStatus status = exited.status.value_or(ExitStatus{.code = 1, .text = "an unknown status"});
  rank->succeeded = status.is_success() && !rank->doomed;
  if (!rank->succeeded && !rank->doomed) {
    record_failure(*rank, FailureKind::exit, "ended with " + status.text, exited.last_output,
                   status.shell_code());
  }
  rank->status.phase = RankPhase::exited;
  rank->status.holds_state = rank->status.overdue = false;
}

void RankGroup::record_failure(const Rank& rank, FailureKind kind, const std::string& what,
                               std::string evidence, int exit_code) {
  if (stopping_) return;
  context_.record({.kind = kind,
                   .generation = rank.generation,
                   .rank = rank.status.rank,
                   .pid = rank.status.pid,
                   .summary = "rank " + std::to_string(rank.status.rank) + ' ' + what,
                   .evidence = std::move(evidence),
                   .exit_code = exit_code});
}

void RankGroup::on(const RankSaid& said) {
  Rank* rank = find(said.key);
  if (rank == nullptr || rank->status.phase == RankPhase::exited) return;
  std::visit([&](const auto& report) { hear(*rank, report); }, said.report);
}

void RankGroup::hear(Rank& rank, const rank::Attached& attached) {
  rank.attached = true;
  rank.told.reset();
  rank.status.recoverable = attached.recoverable;
  rank.status.phase = attached.recoverable ? RankPhase::waiting : RankPhase::running;
  clock_.restart(context_.now);
}

void RankGroup::hear(Rank& rank, const rank::Joined& joined) {
  if (rank.status.recoverable &&
      (joined.generation != context_.status.generation || rank.status.phase != RankPhase::waiting))
    return;
  rank.status.phase = RankPhase::training;
  rank.status.holds_state = true;
  context_.status.resumption = {joined.step, joined.source, without_secrets(joined.note.value_or(""))};
  context_.status.pace.step = joined.step;
  clock_.restart(context_.now);
}

void RankGroup::hear(Rank& rank, const rank::Progress& progress) {
  if (rank.status.phase == RankPhase::running)
    hear(rank, rank::Joined{.step = std::max(progress.step, 1) - 1, .source = "checkpoint"});
  if (progress.compute_seconds) rank.compute.add(*progress.compute_seconds);
  auto& step = context_.status.pace.step;
  if (step && progress.step == *step) return;
  if (!step || progress.step > *step) clock_.tick(context_.now);
  step = std::max(step.value_or(0), progress.step);
  stepped_in_generation_ |= rank.status.phase == RankPhase::training;
}

void RankGroup::hear(Rank& rank, const rank::Failed& failed) {
  if (rank.doomed || failed.kind > FailureKind::fatal) return;
  const bool waits_for_orders = rank.status.recoverable && rank.status.phase < RankPhase::detached &&
                                failed.kind < FailureKind::exception;
  if (waits_for_orders && failed.generation && *failed.generation < rank.generation) return;
  rank.doomed = !waits_for_orders;
  rank.lost_peers = failed.kind == FailureKind::collective;
  if (rank.doomed) rank.status.holds_state = false;
  const std::string text = without_secrets(failed.text);
  record_failure(rank, failed.kind, "failed: " + headline(text), text, 1);
}

void RankGroup::hear(Rank& rank, const rank::Left& left) {
  if (rank.status.phase == RankPhase::detached) return;
  rank.status.holds_state = left.valid && !rank.doomed;
  auto& step = context_.status.pace.step;
  if (left.valid) step = std::max(step, left.step);
  // An answer to an older order leaves the newer one outstanding.
  if (rank.status.phase == RankPhase::leaving && rank.told && left.generation != rank.told->second) return;
  rank.status.phase = RankPhase::waiting;
  rank.generation = std::max(rank.generation, left.generation);
}

void RankGroup::hear(Rank& /*rank*/, const rank::Saved& saved) {
  context_.status.commit = Commit{context_.status.run, saved.step};
  if (context_.directive().goal == Goal::dump && saved.step >= context_.status.pace.step)
    context_.status.dump_result = "";
}

void RankGroup::hear(Rank& /*rank*/, const rank::SaveFailed& failed) {
  context_.status.dump_result =
      failed.text.empty() ? "no reason given" : headline(without_secrets(failed.text));
}

void RankGroup::hear(Rank& rank, const rank::Importing& importing) {
  pool_.learn(static_cast<int>(&rank - ranks_.data()), importing.context, rank.status.started_warm);
}

bool RankGroup::any_alive() const {
  return std::ranges::any_of(ranks_, [](const Rank& rank) { return rank.status.phase != RankPhase::exited; });
}

bool RankGroup::all_succeeded() const {
  return has_started() && std::ranges::all_of(ranks_, &Rank::succeeded);
}

bool RankGroup::reports_steps() const { return std::ranges::any_of(ranks_, &Rank::attached); }

std::vector<RankStatus> RankGroup::statuses() const {
  std::vector<RankStatus> statuses;
  for (const Rank& rank : ranks_) {
    statuses.push_back(rank.status);
    // To the controller, one that is on its way out is as good as gone.
    if (rank.doomed) statuses.back().phase = RankPhase::exited;
    if (rank.succeeded) statuses.back().phase = RankPhase::detached;
  }
  return statuses;
}

std::vector<Duration> RankGroup::compute_times() const {
  std::vector<Duration> times;
  for (const Rank& rank : ranks_) {
    const auto median = rank.compute.value();
    if (!median) return {};
    times.push_back(*median);
  }
  return times;
}

}  // namespace npuward::launcher
