#pragma once

#include <map>
#include <set>
#include <utility>

#include "config/settings.h"
#include "recovery/controller/records.h"

namespace npuward::controller {

// A symptom on many nodes at once is more likely our own mistake than their fault. Once tripped, the breaker
// stays open until an operator resumes it.
class Breaker {
 public:
  explicit Breaker(BreakerSettings settings) : settings_(settings) {}

  // Counts the nodes as evicted, or trips if they are too many. Those already counted cost nothing.
  void request(Time now, const std::set<std::string>& nodes, std::size_t fleet_size);
  [[nodiscard]] bool is_open() const { return record.state != BreakerState::closed; }
  // An eviction that was allowed is seen through.
  [[nodiscard]] bool holds(const std::string& node) const { return is_open() && !is_allowed(node); }

  void pause(const std::string& by);
  // The operator has seen the faults that are there now, so they do not trip it again.
  void resume(const std::set<std::string>& faulty_nodes);
  void expire(Time now);
  void on_node_recovered(const std::string& node);

  [[nodiscard]] BreakerView view(std::size_t fleet_size) const;
  bool take_edited() { return std::exchange(edited_, false); }

  BreakerRecord record;

 private:
  [[nodiscard]] bool is_allowed(const std::string& node) const;
  [[nodiscard]] std::size_t limit(std::size_t fleet_size) const;

  BreakerSettings settings_;
  bool edited_ = false;
};

}  // namespace npuward::controller
