#pragma once

// What a Node object should say of its NPUs: one condition and one taint. Nothing else on it is ours.

#include "recovery/controller/fleet.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

inline constexpr const char* condition_type = "NPUHealthy";
inline constexpr const char* taint_key = "npuward.io/health";

struct Marks {
  std::optional<Condition> condition;
  std::optional<Taint> taint;
  bool operator==(const Marks&) const = default;
};

Marks marks_on(const Node& object);

// `node` is null for one that has no agent.
Marks marks_for(Time now, const controller::Fleet& fleet, const controller::Node* node, const Marks& present);

// Kubernetes' word that nothing runs on a silent node any more, or nothing. `object` is null if there is
// none.
std::string fence_reason(const controller::Node& node, const Node* object);

// All of the object's taints, with ours replaced.
std::vector<Taint> taints_with(const Node& object, const std::optional<Taint>& ours);

}  // namespace npuward::kube
