#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <utility>

#include "config/time.h"

namespace npuward::simulation {

// A rule that must always hold does not.
struct Violation : std::logic_error {
  using std::logic_error::logic_error;
};

// Simulated time and chance. The same seed gives the same run.
class Timeline {
 public:
  explicit Timeline(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Time now() const { return now_; }
  void at(Time when, std::function<void()> work) { pending_.emplace(std::max(when, now_), std::move(work)); }
  void after(Duration delay, std::function<void()> work) { at(now_ + delay, std::move(work)); }
  // Does the next thing, unless it is due after `limit`.
  bool step(Time limit) {
    const bool any = !pending_.empty() && pending_.begin()->first <= limit;
    now_ = any ? pending_.begin()->first : limit;
    if (any) pending_.extract(pending_.begin()).mapped()();
    return any;
  }

  int below(int count) { return static_cast<int>(random_() % count); }
  bool chance(int percent) { return below(100) < percent; }
  Duration between(Duration least, Duration most) {
    return least + Duration(random_() % ((most - least).count() + 1));
  }

 private:
  Time now_{1'800'000'000s};
  std::multimap<Time, std::function<void()>> pending_;
  std::mt19937_64 random_;
};

// A simulated process around a production core. What it has scheduled dies with it.
template <class Core, class Event, class Action>
class Host {
 public:
  template <class... Arguments>
  Host(Timeline& timeline, std::function<void(Action&)> perform, Arguments&&... arguments)
      : timeline_(timeline), perform_(std::move(perform)), core_(std::forward<Arguments>(arguments)...) {
    wake_at(timeline.now());
  }

  void notify(Event event) {
    events_.push_back(std::move(event));
    wake_at(timeline_.now());
  }
  void after(Duration delay, std::function<void()> work) {
    timeline_.after(delay, [alive = std::weak_ptr(alive_), work = std::move(work)] {
      if (!alive.expired()) work();
    });
  }

 private:
  void wake_at(Time when) {
    if (when >= next_wake_) return;
    next_wake_ = when;
    after(when - timeline_.now(), [this, when] {
      if (when == next_wake_) run();
    });
  }

  void run() {
    next_wake_ = Time::max();
    for (Event& event : std::exchange(events_, {})) core_.handle(timeline_.now(), std::move(event));
    for (Action& action : core_.decide(timeline_.now())) perform_(action);
    if (core_.next_deadline() <= timeline_.now())
      throw Violation("a core asked to be woken in the past, and would spin");
    wake_at(core_.next_deadline());
  }

  Timeline& timeline_;
  std::function<void(Action&)> perform_;
  Core core_;
  std::vector<Event> events_;
  Time next_wake_ = Time::max();
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace npuward::simulation
