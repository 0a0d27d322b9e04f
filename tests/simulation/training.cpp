#include "tests/simulation/training.h"

#include <algorithm>
#include <csignal>

namespace npuward::simulation {
namespace {

using State = RankProcess::State;

bool is_in_group(const Rank& rank) { return rank->state >= State::forming && rank->state <= State::stopping; }

bool all_are(const std::map<int, Rank>& ranks, State state) {
  return std::ranges::all_of(ranks, [&](const auto& entry) { return entry.second->state == state; });
}

}  // namespace

void Training::tell(const Rank& rank, const rank::Order& order) {
  if (rank->state == State::dead || rank->state == State::finishing) return;
  if (rank->hangs && !std::holds_alternative<rank::Inspect>(order)) return;
  std::visit([&](const auto& specific) { obey(rank, specific); }, order);
}

void Training::obey(const Rank& rank, const rank::Preload& /*preload*/) {
  timeline_.after(2s, [rank] {
    if (rank->state != State::standby) return;
    rank->is_warm = true;
    rank->say(rank::Preloaded{});
  });
}

void Training::obey(const Rank& rank, const rank::Go& go) {
  rank->rank = std::stoi(go.environment.at("RANK"));
  rank->world_size = std::stoi(go.environment.at("WORLD_SIZE"));
  rank->generation = std::stoi(go.environment.at("NPUWARD_GENERATION"));
  rank->state = State::starting;
  if (!rank->is_warm) {
    for (const std::string& module : go.watch) rank->say(rank::Importing{{.module = module}});
  }
  timeline_.after(rank->is_warm ? 30ms : timeline_.between(1500ms, 2500ms), [this, rank] {
    if (rank->state != State::starting || rank->hangs) return;
    rank->state = State::idle;
    if (script_.uses_library) return rank->say(rank::Attached{true});
    forbid(rank->generation == 0, Rule::one_live_copy,
           "a script without the library was started outside any generation");
    enter_group(rank);
  });
}

void Training::obey(const Rank& rank, const rank::Join& join) {
  if (join.refresh) rank->step.reset();
  leave_group(rank, join.generation);
  forbid(join.committed_step > checkpoint_, Rule::commits_hold,
         "the committed step is ahead of the checkpoint");
  rank->rank = join.rank;
  rank->world_size = join.world_size;
  rank->generation = join.generation;
  enter_group(rank);
}

void Training::obey(const Rank& rank, const rank::Leave& leave) {
  leave_group(rank, leave.generation);
  if (rank->sigterms > 0) exit(rank, 143);
}

void Training::obey(const Rank& rank, const rank::Pause& pause) {
  if (rank->state == State::training) {
    rank->state = State::pausing;
  } else if (rank->state == State::idle) {
    leave_group(rank, pause.generation);
  }
}

void Training::obey(const Rank& rank, const rank::Dump& dump) {
  leave_group(rank, dump.generation);
  rank->state = State::dumping;
  auto& ranks = groups_[dump.generation].ranks;
  ranks[rank->rank] = rank;
  if (ranks.size() < dump.survivors.size()) return;
  timeline_.after(script_.save_time, [this, &ranks, dump] {
    if (!all_are(ranks, State::dumping)) return;
    std::optional<int> step;
    for (const auto& [number, survivor] : ranks) step = std::max(step, survivor->step);
    if (step && !script_.is_sharded && !dumps_fail) return commit(dump.generation, *step, ranks);
    for (const auto& [number, survivor] : ranks) survivor->say(rank::SaveFailed{"a shard is missing"});
  });
}

void Training::obey(const Rank& rank, const rank::Inspect& /*inspect*/) {
  rank->say(rank::Stack{rank->hangs ? "in the script" : "in a collective", !rank->hangs});
}

void Training::signal(const Rank& rank, int number) {
  if (rank->state == State::dead) return;
  on_signal(rank);
  rank->got_sigkill |= number == SIGKILL;
  if (number == SIGKILL) return rank->cannot_die ? void() : exit(rank, 0, SIGKILL);
  forbid(++rank->sigterms > 1, Rule::one_charge, "a rank got SIGTERM twice");
  if (rank->state <= State::starting || script_.on_sigterm == Script::OnSigterm::die)
    return exit(rank, 0, SIGTERM);
  if (rank->hangs || script_.on_sigterm == Script::OnSigterm::ignore || rank->state == State::finishing)
    return;
  if (rank->state != State::training && rank->state != State::pausing) return exit(rank, 143);
  rank->state = State::stopping;
}

void Training::raise(const Rank& rank, FailureKind kind) {
  if (rank->state == State::dead || rank->state == State::standby) return;
  rank->say(rank::Failed{rank->generation, kind, std::string(name_of(kind))});
  if (!script_.uses_library || kind >= FailureKind::exception || rank->sigterms > 0) return exit(rank, 1);
  if (kind == FailureKind::device) rank->step.reset();
  leave_group(rank, rank->generation);
}

void Training::finish_early(const Rank& rank) {
  groups_[rank->generation].ranks.erase(rank->rank);
  rank->state = State::finishing;
  exit(rank, 0);
}

void Training::exit(const Rank& rank, int code, int signal) {
  if (rank->state == State::dead) return;
  if (is_in_group(rank)) break_group(rank->generation);
  rank->state = State::dead;
  const std::string text = signal == 0         ? "exit status " + std::to_string(code)
                           : signal == SIGKILL ? "SIGKILL"
                                               : "SIGTERM";
  timeline_.after(timeline_.between(1ms, 30ms),
                  [rank, status = launcher::ExitStatus{code, signal, text}] { rank->on_exit(status); });
}

void Training::enter_group(const Rank& rank) {
  rank->state = State::forming;
  Group& group = groups_[rank->generation];
  forbid(!group.ranks.emplace(rank->rank, rank).second, Rule::one_live_copy,
         "two processes joined one generation as the same rank");
  if (std::ssize(group.ranks) < rank->world_size) return;
  timeline_.after(timeline_.between(5ms, 50ms),
                  [this, generation = rank->generation] { restore(generation); });
}

void Training::leave_group(const Rank& rank, int for_generation) {
  if (is_in_group(rank)) break_group(rank->generation);
  rank->state = State::idle;
  rank->say(rank::Left{for_generation, rank->step, rank->step.has_value()});
}

void Training::break_group(int generation) {
  Group& group = groups_[generation];
  // Until a group is up, its ranks wait on the store and notice nothing.
  if (std::exchange(group.is_broken, true) || !group.is_up) return;
  for (const auto& [number, rank] : group.ranks) {
    timeline_.after(timeline_.between(1ms, 20ms), [this, rank = rank, generation] {
      if (is_in_group(rank) && rank->generation == generation && !rank->hangs)
        raise(rank, FailureKind::collective);
    });
  }
}

bool Training::can_communicate(const Group& group) const {
  const std::string& first_node = group.ranks.begin()->second->node;
  return std::ranges::all_of(group.ranks, [&](const auto& entry) {
    const Rank& rank = entry.second;
    const bool is_cut =
        rank->node != first_node && (cut_off.contains(rank->node) || cut_off.contains(first_node));
    return is_in_group(rank) && !rank->hangs && !is_cut;
  });
}

std::set<std::string> Training::nodes_making_progress() const {
  std::set<std::string> nodes;
  const auto group = groups_.find(newest_up_);
  if (group == groups_.end() || group->second.is_broken || !can_communicate(group->second)) return nodes;
  for (const auto& [number, rank] : group->second.ranks) nodes.insert(rank->node);
  return nodes;
}

void Training::restore(int generation) {
  Group& group = groups_[generation];
  if (group.is_broken) return;
  if (!can_communicate(group)) return timeline_.after(1s, [this, generation] { restore(generation); });
  forbid(generation < newest_up_, Rule::one_live_copy, "an older generation came up after a newer one");
  newest_up_ = generation;
  up_since_ = timeline_.now();
  group.is_up = true;
  std::optional<int> in_memory;
  for (const auto& [number, rank] : group.ranks) in_memory = std::max(in_memory, rank->step);
  const bool all_hold_state =
      std::ranges::all_of(group.ranks, [](const auto& entry) { return entry.second->step.has_value(); });
  if (script_.is_sharded && !all_hold_state) in_memory.reset();
  const int step = in_memory.value_or(checkpoint_);
  steps_redone_ += std::max(0, step_ - step);
  step_ = step;
  for (const auto& [number, rank] : group.ranks) {
    rank->step = step;
    rank->state = State::training;
    if (script_.uses_library)
      rank->say(rank::Joined{generation, step, in_memory ? "memory" : step > 0 ? "checkpoint" : "fresh"});
  }
  timeline_.after(script_.step_time, [this, generation] { take_step(generation); });
}

void Training::take_step(int generation) {
  Group& group = groups_[generation];
  const auto& ranks = group.ranks;
  if (group.is_broken || generation < newest_up_) {
    forbid(!group.is_broken && can_communicate(group), Rule::one_live_copy,
           "two generations of one job are training");
    return;
  }
  if (std::ranges::any_of(ranks, [](const auto& entry) { return entry.second->state == State::stopping; }) &&
      can_communicate(group)) {
    return stop_at_boundary(generation);
  }
  timeline_.after(script_.step_time, [this, generation] { take_step(generation); });
  group.blocked_for = can_communicate(group) ? Duration{} : group.blocked_for + script_.step_time;
  if (group.blocked_for >= script_.collective_timeout) break_group(generation);
  if (group.blocked_for > 0s) return;

  on_step();
  step_ = std::min(step_ + 1, script_.steps);
  for (const auto& [number, rank] : ranks) {
    rank->step = step_;
    if (script_.uses_library) rank->say(rank::Progress{step_});
  }
  const bool pauses = all_are(ranks, State::pausing);
  if (step_ % script_.checkpoint_every == 0 || step_ == script_.steps || pauses)
    commit(generation, step_, ranks);
  if (step_ < script_.steps && !pauses) return;
  group.is_broken = true;
  finished_ |= step_ == script_.steps;
  for (const auto& [number, rank] : ranks) {
    if (step_ < script_.steps) {
      leave_group(rank, generation);
      continue;
    }
    rank->state = State::finishing;
    if (script_.uses_library) rank->say(rank::Detached{});
    timeline_.after(timeline_.between(10ms, 300ms), [this, rank = rank] { exit(rank, 0); });
  }
}

void Training::stop_at_boundary(int generation) {
  timeline_.after(script_.save_time, [this, generation, step = step_] {
    Group& group = groups_[generation];
    if (group.is_broken || !can_communicate(group)) return;
    commit(generation, step, group.ranks);
    group.is_broken = true;
    for (const auto& [number, rank] : group.ranks) exit(rank, script_.uses_library ? 143 : 0);
  });
}

void Training::commit(int generation, int step, const std::map<int, Rank>& ranks) {
  if (generation < newest_up_ && script_.uses_library) return;
  forbid(generation < newest_up_, Rule::one_live_copy, "a stale generation wrote a checkpoint");
  checkpoint_ = std::max(checkpoint_, step);
  if (!script_.uses_library) return;
  for (const auto& [number, rank] : ranks) rank->say(rank::Saved{step});
}

}  // namespace npuward::simulation
