#include "recovery/kube/node_marks.h"

namespace npuward::kube {
namespace {

// An agent that is being restarted or upgraded is back within this.
constexpr Duration silence_unmarked = 30s;

Condition condition_for(const NodeHealth& health) {
  const char* status = health.state == NodeState::healthy ? "True" : "False";
  return {condition_type, health.state == NodeState::unknown ? "Unknown" : status,
          std::string(name_of(health.state)), health.reason};
}

std::optional<Taint> taint_for(const controller::Fleet& fleet, const controller::Node& node,
                               const std::optional<Taint>& present) {
  if (fleet.is_observed(node)) return std::nullopt;
  const NodeState state = node.health.state;
  const auto& hold = node.record.hold;
  if (hold && hold->kind != HoldKind::reserve) return Taint{taint_key, "Cordoned", "NoSchedule"};
  if (state == NodeState::healthy) return std::nullopt;
  // Its chips have never been read: more likely the agent lacks the driver than the node is at fault.
  if (state == NodeState::unknown && node.health.chips.empty()) return present;
  const bool was_faulty = present && present->value != "Unknown" && present->value != "Cordoned";
  if ((state == NodeState::unknown && was_faulty) || fleet.breaker.holds(node.record.name)) return present;
  // Silence may be our own failure, which must not keep pods from running. Kubernetes marks a dead node
  // itself.
  const bool is_heard = node.contact == controller::Contact::heard;
  return Taint{taint_key, std::string(name_of(state)), is_heard ? "NoSchedule" : "PreferNoSchedule"};
}

}  // namespace

Marks marks_on(const Node& object) {
  Marks marks;
  for (const Condition& condition : object.status.conditions) {
    if (condition.type == condition_type) marks.condition = condition;
  }
  for (const Taint& taint : object.spec.taints) {
    if (taint.key == taint_key) marks.taint = Taint{taint.key, taint.value, taint.effect};
  }
  return marks;
}

Marks marks_for(Time now, const controller::Fleet& fleet, const controller::Node* node,
                const Marks& present) {
  if (node == nullptr) return {};
  const bool has_word = node->contact == controller::Contact::heard
                            ? !node->report.probe_owed || node->health.state != NodeState::unknown
                            : now - node->last_heard >= silence_unmarked;
  if (!has_word) return present;
  return {condition_for(node->health), taint_for(fleet, *node, present.taint)};
}

std::string fence_reason(const controller::Node& node, const Node* object) {
  if (node.contact != controller::Contact::silent || node.record.fence || node.claims.empty()) return "";
  if (object == nullptr) return "its Node has been deleted";
  const bool is_out =
      std::ranges::count(object->spec.taints, "node.kubernetes.io/out-of-service", &Taint::key) > 0;
  return is_out ? "its Node is tainted out-of-service" : "";
}

std::vector<Taint> taints_with(const Node& object, const std::optional<Taint>& ours) {
  std::vector<Taint> taints = object.spec.taints;
  std::erase_if(taints, [](const Taint& taint) { return taint.key == taint_key; });
  if (ours) taints.push_back(*ours);
  return taints;
}

}  // namespace npuward::kube
