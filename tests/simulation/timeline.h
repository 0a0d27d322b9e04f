#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "config/time.h"

namespace npuward::simulation {

// Simulated time and chance. The same seed gives the same run.
class Timeline {
 public:
  // Work that has one is dropped once it is false.
  using Life = std::shared_ptr<bool>;

  explicit Timeline(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Time now() const { return now_; }
  void after(Duration delay, std::function<void()> work, Life life = {}) {
    if (free_slots_.empty()) {
      free_slots_.push_back(slots_.size());
      slots_.emplace_back();
    }
    slots_[free_slots_.back()] = {std::move(work), std::move(life)};
    pending_.push_back({now_ + std::max(delay, Duration{}), ++scheduled_, free_slots_.back()});
    free_slots_.pop_back();
    std::push_heap(pending_.begin(), pending_.end());
  }
  // Does the next thing, unless it is due after `limit`.
  bool step(Time limit) {
    const bool any = !pending_.empty() && pending_.front().when <= limit;
    now_ = any ? pending_.front().when : limit;
    if (!any) return false;
    std::pop_heap(pending_.begin(), pending_.end());
    free_slots_.push_back(pending_.back().slot);
    pending_.pop_back();
    const Slot next = std::move(slots_[free_slots_.back()]);
    if (!next.life || *next.life) next.work();
    return true;
  }

  int below(int count) { return static_cast<int>(random_() % count); }
  bool chance(int percent) { return percent > 0 && below(100) < percent; }
  Duration between(Duration least, Duration most) {
    return least + Duration(random_() % ((most - least).count() + 1));
  }
  // Two runs that agree on this have, all but surely, drawn and scheduled the same.
  [[nodiscard]] std::uint64_t fingerprint() const { return std::mt19937_64(random_)() ^ scheduled_; }

 private:
  struct Slot {
    std::function<void()> work;
    Life life;
  };
  struct Due {
    Time when;
    std::uint64_t order;
    std::size_t slot;
    // The earliest is the heap's greatest.
    bool operator<(const Due& other) const {
      return when != other.when ? when > other.when : order > other.order;
    }
  };

  Time now_{1'800'000'000s};
  std::vector<Due> pending_;
  std::vector<Slot> slots_;
  std::vector<std::size_t> free_slots_;
  std::uint64_t scheduled_ = 0;
  std::mt19937_64 random_;
};

}  // namespace npuward::simulation
