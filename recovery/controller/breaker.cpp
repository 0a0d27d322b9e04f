#include "recovery/controller/breaker.h"

#include <fmt/core.h>

#include <algorithm>

namespace npuward::controller {

std::size_t Breaker::limit(std::size_t fleet_size) const {
  return std::max<std::size_t>(settings_.nodes, fleet_size * settings_.percent / 100);
}

bool Breaker::is_allowed(const std::string& node) const {
  return record.evicted.contains(node) || std::ranges::binary_search(record.approved, node);
}

void Breaker::request(Time now, const std::set<std::string>& nodes, std::size_t fleet_size) {
  std::vector<std::string> further;
  std::ranges::copy_if(nodes, std::back_inserter(further),
                       [this](const std::string& node) { return !is_allowed(node); });
  if (further.empty() || is_open() || !settings_.enabled) return;
  edited_ = true;
  const std::size_t total = record.evicted.size() + further.size();
  if (total > limit(fleet_size)) {
    record.state = BreakerState::tripped;
    record.reason = fmt::format("{} nodes were to be evicted within {}, and the limit is {}", total,
                                format_duration(settings_.window), limit(fleet_size));
    return;
  }
  for (const std::string& node : further) record.evicted[node] = now;
}

void Breaker::pause(const std::string& by) {
  record = {.state = BreakerState::paused, .reason = "paused by " + by};
  edited_ = true;
}

void Breaker::resume(const std::set<std::string>& faulty_nodes) {
  record = {.approved = {faulty_nodes.begin(), faulty_nodes.end()}};
  edited_ = true;
}

void Breaker::expire(Time now) {
  edited_ |= std::erase_if(record.evicted,
                           [&](const auto& entry) { return now - entry.second >= settings_.window; }) > 0;
}

void Breaker::on_node_recovered(const std::string& node) { edited_ |= std::erase(record.approved, node) > 0; }

BreakerView Breaker::view(std::size_t fleet_size) const {
  BreakerView view{.state = is_open() || settings_.enabled ? record.state : BreakerState::off,
                   .reason = record.reason,
                   .limit = static_cast<int>(limit(fleet_size)),
                   .window = settings_.window};
  for (const auto& [node, time] : record.evicted) view.evicted.push_back(node);
  return view;
}

}  // namespace npuward::controller
