#include "recovery/launcher/standby_pool.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "recovery/launcher/rank_environment.h"

namespace npuward::launcher {
namespace {

constexpr Duration refill_delay = 1s;
// For the script to reach its later imports, such as the first optimizer's.
constexpr Duration learning_delay = 5s;
constexpr int setback_limit = 3;

}  // namespace

void StandbyPool::serve(const RankCommand& command) {
  if (slots_.empty() || !is_interchangeable(command_, command)) {
    drain();
    slots_.assign(command.count, {});
  }
  command_ = command;
}

void StandbyPool::learn(int local_rank, const ImportContext& context, bool rank_started_warm) {
  Slot& slot = slots_.at(local_rank);
  Prelude& prelude = slot.prelude;
  const auto known = std::ranges::find(prelude, context.module, &ImportContext::module);
  if (known != prelude.end() && *known == context) return;
  // A warm rank reports its first import only after it has had to start again cold. That would recur.
  if (rank_started_warm && known == prelude.begin()) slot.setbacks = setback_limit;
  prelude.erase(known, prelude.end());
  if (prelude.empty() || prelude.back().environment != context.environment ||
      prelude.back().path != context.path) {
    discard(slot);
  }
  if (prelude.size() < command_.preload.size()) prelude.push_back(context);
  const bool seen_all = prelude.size() >= command_.preload.size();
  slot.fill_after = context_.now + (seen_all ? refill_delay : learning_delay);
}

void StandbyPool::adopt_preludes(const std::vector<Prelude>& preludes) {
  for (std::size_t local = 0; local < std::min(slots_.size(), preludes.size()); ++local) {
    if (slots_[local].prelude.empty()) slots_[local].prelude = preludes[local];
  }
}

StandbyPool::Start StandbyPool::start_rank(int local_rank) {
  Slot& slot = slots_.at(local_rank);
  // One that is still importing is ahead of a cold start too.
  const auto standby = std::exchange(slot.standby, std::nullopt);
  const Start start = standby ? Start{standby->key, standby->pid, true} : Start{spawn(local_rank)};
  slot.fill_after = context_.now + refill_delay;
  const Environment environment = rank_environment(context_, command_, local_rank);
  context_.actions.emplace_back(
      AdoptRank{start.key, rank_layout(context_.order, command_).first + local_rank});
  if (!command_.python.empty())
    context_.actions.emplace_back(TellRank{start.key, rank::Go{environment, command_.preload}});
  return start;
}

Key StandbyPool::spawn(int local_rank) {
  StartRank start{context_.new_key(), local_rank, command_};
  for (auto& [name, value] : rank_environment(context_, command_, local_rank))
    start.command.environment[name] = value;
  start.command.environment[std::string(origin_variable)] = std::to_string(static_cast<int>(start.key));
  context_.actions.emplace_back(start);
  return start.key;
}

bool StandbyPool::wants_standby(const Slot& slot) {
  return !slot.prelude.empty() && slot.setbacks < setback_limit;
}

void StandbyPool::refill(bool at_once) {
  for (int local = 0; std::cmp_less(local, slots_.size()); ++local) {
    Slot& slot = slots_[local];
    if (slot.standby || !wants_standby(slot) || !(at_once || context_.reached(slot.fill_after))) continue;
    slot.standby = Standby{spawn(local)};
    context_.actions.emplace_back(TellRank{slot.standby->key, rank::Preload{command_.preload, slot.prelude}});
  }
}

void StandbyPool::drain() {
  for (Slot& slot : slots_) discard(slot);
}

void StandbyPool::discard(Slot& slot) {
  if (slot.standby) context_.actions.emplace_back(Signal{slot.standby->key, SIGKILL});
  slot.standby.reset();
}

StandbyPool::Slot* StandbyPool::slot_of(Key key) {
  const auto found = std::ranges::find_if(
      slots_, [&](const Slot& slot) { return slot.standby && slot.standby->key == key; });
  return found == slots_.end() ? nullptr : &*found;
}

void StandbyPool::on(const Started& started) {
  if (Slot* slot = slot_of(started.key)) slot->standby->pid = started.pid;
}

void StandbyPool::on(const Exited& exited) {
  if (Slot* slot = slot_of(exited.key)) {
    slot->standby.reset();
    slot->fill_after = context_.now + refill_delay;
    ++slot->setbacks;
  }
}

void StandbyPool::on_preloaded(Key key) {
  if (Slot* slot = slot_of(key)) {
    slot->standby->ready = true;
    slot->setbacks = 0;
  }
}

std::vector<Key> StandbyPool::keys() const {
  std::vector<Key> keys;
  for (const Slot& slot : slots_) {
    if (slot.standby) keys.push_back(slot.standby->key);
  }
  return keys;
}

bool StandbyPool::is_ready() const {
  return !slots_.empty() && std::ranges::all_of(slots_, [](const Slot& slot) {
    return slot.standby ? slot.standby->ready : !wants_standby(slot);
  });
}

std::vector<Prelude> StandbyPool::preludes() const {
  std::vector<Prelude> preludes;
  for (const Slot& slot : slots_) preludes.push_back(wants_standby(slot) ? slot.prelude : Prelude{});
  if (std::ranges::all_of(preludes, &Prelude::empty)) preludes.clear();
  return preludes;
}

}  // namespace npuward::launcher
