#pragma once

#include <optional>

#include "tests/simulation/rules.h"
#include "tests/simulation/timeline.h"

namespace npuward::simulation {

// A simulated process around a production core. What it has scheduled dies with it. Like a real one, it reads
// its machine's clock only as it starts, so `skew` is fixed for its life.
template <class Core, class Event, class Action>
class Host {
 public:
  template <class... Arguments>
  Host(Timeline& timeline, Duration skew, std::function<void(Action&)> perform, Arguments&&... arguments)
      : timeline_(timeline),
        skew_(skew),
        perform_(std::move(perform)),
        core_(std::forward<Arguments>(arguments)...) {
    wake_at(timeline.now());
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() { *life_ = false; }

  // Sees each event as the core takes it.
  std::function<void(const Event&)> watch;

  [[nodiscard]] Time now() const { return timeline_.now() + skew_; }
  template <class Specific>
  void notify(Specific&& event) {
    events_.emplace_back(std::forward<Specific>(event));
    wake_at(timeline_.now());
  }
  void after(Duration delay, std::function<void()> work) { timeline_.after(delay, std::move(work), life_); }

  // As by SIGSTOP. It may then see the time before it sees what has queued up.
  void stall(Duration span) {
    stalled_until_ = std::max(stalled_until_, timeline_.now() + span);
    wakes_blind_ = timeline_.chance(50);
  }
  // It dies in the middle of its work, just before the action after these.
  void crash_after(int actions, std::function<void()> on_crash) { fuse_ = {actions, std::move(on_crash)}; }
  void defuse() { fuse_.reset(); }

 private:
  struct Fuse {
    int actions;
    std::function<void()> on_crash;
  };

  void wake_at(Time when) {
    if (when >= next_wake_) return;
    next_wake_ = when;
    after(when - timeline_.now(), [this, when] {
      if (when == next_wake_) run();
    });
  }

  void run() {
    next_wake_ = Time::max();
    if (timeline_.now() < stalled_until_) return wake_at(stalled_until_);
    if (!std::exchange(wakes_blind_, false)) {
      for (Event& event : events_) {
        if (watch) watch(event);
        core_.handle(now(), std::move(event));
      }
      events_.clear();
    }
    for (Action& action : core_.decide(now())) {
      if (fuse_ && fuse_->actions-- == 0) return crash();
      perform_(action);
    }
    const Time deadline = core_.next_deadline();
    forbid(deadline <= now(), Rule::all_is_bounded, "a core asked to be woken in the past, and would spin");
    if (!events_.empty()) return wake_at(timeline_.now());
    if (deadline != Time::max()) wake_at(deadline - skew_);
  }

  // `on_crash` destroys this.
  void crash() {
    const std::function<void()> on_crash = std::move(fuse_->on_crash);
    on_crash();
  }

  Timeline& timeline_;
  Duration skew_;
  std::function<void(Action&)> perform_;
  Core core_;
  std::vector<Event> events_;
  Time next_wake_ = Time::max();
  Time stalled_until_;
  bool wakes_blind_ = false;
  std::optional<Fuse> fuse_;
  Timeline::Life life_ = std::make_shared<bool>(true);
};

}  // namespace npuward::simulation
