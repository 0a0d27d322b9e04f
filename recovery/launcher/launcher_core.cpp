#include "recovery/launcher/launcher_core.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "recovery/launcher/rank_environment.h"

namespace npuward::launcher {
namespace {

// After its ranks have gone, for the command to flush its pipes and end.
constexpr Duration wind_down = 5s;
constexpr Duration wind_down_after_failure = 1s;
constexpr Duration sweep_timeout = 10s;
// Ranks that fail early must be seen before they do.
constexpr Duration early_scans_last = 5s;
constexpr Duration early_scan_interval = 50ms;
constexpr Duration background_start = 100ms;
constexpr Duration scan_interval = 1s;
constexpr Duration pace_interval = 500ms;
constexpr int stopped_status = 128 + SIGTERM;

}  // namespace

Core::Core(std::string instance) {
  context_.status = {.instance = std::move(instance), .phase = InstancePhase::idle};
}

void Core::handle(Time now, const Event& event) {
  context_.now = now;
  std::visit([this](const auto& specific) { on(specific); }, event);
}

void Core::on(const InstanceOrder& order) {
  InstanceStatus& status = context_.status;
  if (order.revision <= status.revision) return;
  if (!order.launch.files.empty() && order.launch.files != context_.order.launch.files)
    context_.actions.emplace_back(WriteFiles{order.launch.files});
  context_.order = order;
  status.revision = order.revision;
  const Generation& generation = order.directive.generation;
  if (generation.number <= status.generation) return;
  status.generation = generation.number;
  status.resumption.reset();
  status.dump_result.reset();
  const bool serve = generation.host == status.instance;
  if (serve) status.store_port = status.command_port = 0;
  context_.actions.emplace_back(RenewStore{serve});
}

void Core::on(const Started& started) {
  pool_.on(started);
  if (attempt_ && attempt_->command == started.key) attempt_->command_pid = started.pid;
  if (attempt_ && attempt_->group) attempt_->group->on(started);
}

void Core::on(const Exited& exited) {
  pool_.on(exited);
  if (!attempt_ || attempt_->sweep_began) return;
  attempt_->stop.on_exit(exited);
  attempt_->found.on_exit(exited);
  if (attempt_->group) attempt_->group->on(exited);
  if (attempt_->command == exited.key) on_command_exit(*attempt_, exited);
}

void Core::on_command_exit(Attempt& attempt, const Exited& exited) {
  attempt.command.reset();
  if (attempt.stop_began || !exited.status) return;
  const bool was_preparing = is_preparing();
  if (exited.status->is_success()) {
    if (!was_preparing) {
      attempt.command_ended = context_.now;
      attempt.last_words = exited.last_output;
      return;
    }
    ++steps_prepared_;
    return start_command(attempt);
  }
  attempt.failed = true;
  const std::string what =
      was_preparing ? "the preparation step " + context_.order.launch.preparation[steps_prepared_].name
                    : "the command";
  Failure failure = attempt.found.hidden_failure().value_or(
      Failure{.summary = what + " ended with " + exited.status->text});
  failure.kind = was_preparing || exited.status->never_started ? FailureKind::start : FailureKind::command;
  failure.exit_code = exited.status->shell_code();
  failure.generation = context_.status.generation;
  if (!exited.last_output.empty()) failure.evidence = exited.last_output;
  context_.record(std::move(failure));
}

void Core::on(const RankSaid& said) {
  if (std::holds_alternative<rank::Preloaded>(said.report)) pool_.on_preloaded(said.key);
  if (!attempt_ || !attempt_->group) return;
  if (std::holds_alternative<rank::Saved>(said.report)) attempt_->stop.on_saved(said.key);
  attempt_->group->on(said);
}

void Core::on(const HandedOver& handed) {
  if (!attempt_ || attempt_->stop_began || attempt_->sweep_began) {
    context_.actions.emplace_back(AnswerCaller{stopped_status, "the replica is stopping"});
    return;
  }
  attempt_->caller_waits = true;
  take_over(*attempt_, handed.ranks);
}

void Core::take_over(Attempt& attempt, const RankCommand& ranks) {
  attempt.group.emplace(context_, pool_, ranks);
  ++context_.status.run;
  context_.status.pace = {};
  store_host_wanted_ = false;
}

void Core::on(const StopRequested& request) {
  if (!attempt_ || attempt_->stop_began || attempt_->sweep_began) return;
  attempt_->stop_began = context_.now;
  context_.record({.kind = request.kind,
                   .generation = context_.status.generation,
                   .summary = request.why,
                   .exit_code = stopped_status});
}

void Core::on(const Scanned& scanned) {
  scanning_ = false;
  last_scan_ = scanned.began;
  signs_.update(context_.now, scanned.processes);
  if (!attempt_ || scanned.began < attempt_->started) return;
  std::int64_t output_bytes = scanned.output_bytes;
  for (const ProcessInfo& process : scanned.processes) output_bytes += process.redirected_output_bytes;
  if (std::exchange(output_bytes_, output_bytes) != output_bytes) attempt_->last_output = context_.now;
  attempt_->found.on_output(scanned.output_bytes);
  if (!attempt_->group && !attempt_->signalled && !is_preparing())
    attempt_->found.update(scanned.processes, attempt_->command_pid);
  if (attempt_->group) attempt_->group->on(scanned);
  processes_ = scanned.processes;
}

void Core::on(const Swept& /*swept*/) {
  if (!attempt_ || !attempt_->sweep_began) return;
  context_.status.phase = InstancePhase::stopped;
  context_.status.succeeded = !attempt_->failed && !attempt_->stop_began;
  attempt_.reset();
}

void Core::on(const PortsReserved& ports) {
  context_.status.store_port = ports.store;
  context_.status.command_port = ports.command;
}

void Core::on(const AgentReached& /*reached*/) { published_.reset(); }

std::vector<Action> Core::decide(Time now) {
  context_.now = now;
  context_.wake = Time::max();
  const Directive& directive = context_.directive();
  const bool wants_attempt = directive.goal > Goal::idle && directive.goal < Goal::stop;
  if (!attempt_ && wants_attempt && directive.attempt > context_.status.attempt) begin_attempt();

  if (attempt_ && !attempt_->sweep_began) {
    const bool is_superseded = directive.attempt > context_.status.attempt;
    if ((directive.goal >= Goal::stop || is_superseded) && !attempt_->stop_began) attempt_->stop_began = now;
    if (directive.goal >= Goal::kill || is_superseded) {
      sweep(*attempt_);
    } else if (attempt_->stop_began) {
      continue_stop(*attempt_);
    } else {
      supervise(*attempt_);
    }
  }
  if (attempt_ && attempt_->sweep_began && context_.reached(*attempt_->sweep_began + sweep_timeout)) {
    context_.status.phase = InstancePhase::stuck;
  }
  publish();
  if (!attempt_ && directive.goal == Goal::release) context_.actions.emplace_back(Exit{});
  return std::exchange(context_.actions, {});
}

void Core::begin_attempt() {
  const InstanceStatus& before = context_.status;
  context_.status = {.instance = before.instance,
                     .revision = before.revision,
                     .attempt = context_.directive().attempt,
                     .generation = before.generation,
                     .phase = InstancePhase::running,
                     .store_port = before.store_port,
                     .command_port = before.command_port,
                     .commit = before.commit};
  context_.actions.emplace_back(EmptyStashes{});
  Attempt& attempt = attempt_.emplace(context_);
  const Launch& launch = context_.order.launch;
  if (launch.ranks) return take_over(attempt, *launch.ranks);
  start_command(attempt);
}

bool Core::is_preparing() const { return steps_prepared_ < context_.order.launch.preparation.size(); }

void Core::start_command(Attempt& attempt) {
  Launch launch = context_.order.launch;
  launch.main.environment[std::string(stop_signal_variable)] = std::to_string(launch.stop_signal);
  attempt.command = context_.new_key();
  attempt.started = context_.now;
  context_.actions.emplace_back(
      StartCommand{*attempt.command, is_preparing() ? launch.preparation[steps_prepared_] : launch.main,
                   launch, context_.directive().seat.index});
}

void Core::supervise(Attempt& attempt) {
  if (attempt.group) supervise_group(attempt, *attempt.group);
  watch_output(attempt);
  scan_when_due(attempt);
  if (!attempt.command && !attempt.group && !attempt.failed) conclude(attempt);
}

// The command has exited with status 0, which may mean less than it seems.
void Core::conclude(Attempt& attempt) {
  if (attempt.command_ended && context_.status.run == 0) {
    // What its last line put in the background may not have got as far as exec.
    const Time settled = *attempt.command_ended + background_start;
    if (!context_.reached(settled) || !scanned_since(settled)) return;
  }
  attempt.found.reconsider(attempt.last_words);
  if (attempt.found.is_still_training()) return;

  auto failure = attempt.found.hidden_failure();
  // A script that cannot even start is gone before any scan sees it.
  const bool shows_python_error =
      attempt.last_words.find("Traceback (most recent call last)") != std::string::npos ||
      attempt.last_words.find(": can't open file '") != std::string::npos ||
      attempt.last_words.find("\nSyntaxError: ") != std::string::npos;
  if (!failure && context_.status.run == 0 && !attempt.found.saw_a_success() && shows_python_error) {
    failure = {
        .generation = context_.status.generation, .summary = "Python failed", .evidence = attempt.last_words};
  }
  if (failure) {
    // When the rank exited, its last lines may still have been in a pipe.
    if (!attempt.last_words.empty()) failure->evidence = attempt.last_words;
    failure->kind = FailureKind::command;
    failure->summary += ", although the command's own status was 0";
    context_.record(std::move(*failure));
    attempt.failed = true;
  }
  sweep(attempt);
}

// Asks for a scan if there has been none since then.
bool Core::scanned_since(Time when) {
  if (last_scan_ < when && !std::exchange(scanning_, true)) context_.actions.emplace_back(Scan{});
  return last_scan_ >= when;
}

void Core::supervise_group(Attempt& attempt, RankGroup& group) {
  InstanceStatus& status = context_.status;
  status.awaits_generation =
      !group.has_started() && status.run > 1 && attempt.store_used_by_run == status.generation;
  if (!status.awaits_generation) group.steer();
  // At once, so that what a dead rank has left is known by the time that it is to be replaced.
  scanned_since(group.last_exit());
  group.watch_progress(signs_);

  // With the trainer library any member may have to host the next store, at short notice.
  const Directive& directive = context_.directive();
  const bool may_host = directive.generation.host == status.instance || directive.goal < Goal::train ||
                        (group.reports_steps() && pool_.is_ready());
  if (may_host && !group.command().python.empty() && !std::exchange(store_host_wanted_, true)) {
    context_.actions.emplace_back(StartStoreHost{group.command()});
  }
  if (group.all_succeeded()) {
    answer_caller(attempt, 0);
    attempt.group.reset();
    // They hold the caller's input open.
    pool_.drain();
    attempt.store_used_by_run = status.generation;
  }
}

void Core::watch_output(Attempt& attempt) {
  const auto& timeout = context_.order.launch.log_timeout;
  if (!timeout || (attempt.group && attempt.group->reports_steps())) return;
  if (context_.directive().goal != Goal::train) attempt.last_output = context_.now;
  // Only a scan can show that nothing was written.
  context_.status.stalled_for = last_scan_ >= attempt.last_output + *timeout ? timeout : std::nullopt;
}

void Core::continue_stop(Attempt& attempt) {
  const Time began = attempt.stop_began.value_or(context_.now);
  context_.status.phase = InstancePhase::stopping;
  if (context_.reached(began + context_.order.launch.grace_period)) return sweep(attempt);

  if (!attempt.signalled) {
    // Ranks that we did not start are looked for afresh, so that none is missed.
    if ((!attempt.group || attempt.group->command().python.empty()) && !scanned_since(began)) return;
    attempt.signalled = true;
    if (attempt.group) {
      attempt.group->stop(attempt.stop, signs_, processes_);
    } else if (attempt.found.any_alive()) {
      attempt.found.stop(attempt.stop, signs_);
    } else {
      return sweep(attempt);
    }
  }
  if (attempt.group ? attempt.group->any_alive() : attempt.found.any_alive()) return;

  if (!attempt.ranks_gone) attempt.ranks_gone = context_.now;
  attempt.found.resume_inner_launchers();
  answer_caller(attempt, stopped_status);
  const Duration allowance = context_.directive().group_is_broken ? wind_down_after_failure : wind_down;
  if (!attempt.command || context_.reached(*attempt.ranks_gone + allowance)) sweep(attempt);
}

void Core::answer_caller(Attempt& attempt, int status) {
  if (std::exchange(attempt.caller_waits, false)) context_.actions.emplace_back(AnswerCaller{status});
}

void Core::sweep(Attempt& attempt) {
  attempt.sweep_began = context_.now;
  attempt.stop.expire();
  context_.status.phase = InstancePhase::stopping;
  context_.status.stalled_for.reset();
  // Standbys are for the next attempt, and there is none after a success.
  if (!attempt.stop_began && !attempt.failed) pool_.drain();
  context_.actions.emplace_back(Sweep{pool_.keys()});
}

void Core::scan_when_due(const Attempt& attempt) {
  const bool is_early = !attempt.group && context_.now < attempt.started + early_scans_last;
  const Time due = std::max(last_scan_, attempt.started) + (is_early ? early_scan_interval : scan_interval);
  if (scanning_ || !context_.reached(due)) return;
  scanning_ = true;
  context_.actions.emplace_back(Scan{});
}

void Core::publish() {
  InstanceStatus& status = context_.status;
  if (attempt_ && !attempt_->sweep_began) {
    status.ranks = attempt_->group ? attempt_->group->statuses() : attempt_->found.statuses();
    for (RankStatus& rank : status.ranks) {
      if (rank.recoverable || signs_.handles_sigterm(rank.pid)) {
        rank.handles_sigterm = true;
      } else if (signs_.has_finished_importing(rank.pid)) {
        rank.handles_sigterm = false;
      }
    }
  }
  status.standbys_ready = pool_.is_ready();
  status.preludes = pool_.preludes();
  if (published_) {
    const Pace last_pace = std::exchange(published_->pace, status.pace);
    const bool only_pace_differs = *published_ == status;
    published_->pace = last_pace;
    if (only_pace_differs &&
        (last_pace.step == status.pace.step || !context_.reached(published_at_ + pace_interval)))
      return;
  }
  if (attempt_ && attempt_->group) status.pace.compute = attempt_->group->compute_times();
  published_ = status;
  published_at_ = context_.now;
  context_.actions.emplace_back(status);
}

}  // namespace npuward::launcher
