#include "daemon/kube/node_marker.h"

#include <spdlog/spdlog.h>

#include "daemon/kube/calls.h"

namespace npuward::kube {
namespace {

constexpr Duration retry_delay = 5s;
// Until then, a node that we do not know may only have an agent that has yet to connect.
constexpr Duration roll_call = 60s;

JobEvent taint_event(Time now, const Marks& wanted) {
  if (!wanted.taint)
    return {now, EventKind::normal, "Untainted", fmt::format("removed the taint {}", taint_key)};
  return {now, EventKind::warning, "Tainted",
          fmt::format("added the taint {}={}:{}", taint_key, wanted.taint->value, wanted.taint->effect)};
}

std::optional<JobEvent> condition_event(Time now, const Marks& wanted) {
  if (!wanted.condition) return std::nullopt;
  return JobEvent{now, wanted.condition->status == "True" ? EventKind::normal : EventKind::warning,
                  "NPU" + wanted.condition->reason, wanted.condition->message};
}

}  // namespace

void NodeMarker::reconcile(controller::Fleet& fleet, const ClusterState& cluster) {
  const Time now = loop_.now();
  // The next write waits until the watch has shown the last one, or another's that got in its way.
  std::erase_if(writes_, [&](const auto& entry) {
    const auto& [name, write] = entry;
    const auto object = cluster.nodes().find(name);
    return object == cluster.nodes().end() ||
           (write.is_answered &&
            (now >= write.not_before || object->second.metadata.resource_version != write.based_on));
  });
  for (const auto& [name, object] : cluster.nodes()) {
    const controller::Node* node = fleet.find(name);
    if (writes_.contains(name) || (node == nullptr && now < began_ + roll_call)) continue;
    const Marks present = marks_on(object);
    const Marks wanted = marks_for(now, fleet, node, present);
    if (wanted.taint != present.taint) {
      write(object, taints_call(object, taints_with(object, wanted.taint)), taint_event(now, wanted));
    } else if (wanted.condition != present.condition) {
      write(object, condition_call(object, wanted.condition, now), condition_event(now, wanted));
    }
  }
}

void NodeMarker::write(const Node& object, Call call, const std::optional<JobEvent>& event) {
  const Reference about{"v1", "Node", "", object.metadata.name, object.metadata.uid};
  Write& write = writes_[about.name] = {object.metadata.resource_version};
  write.call = client_.send(std::move(call), [this, &write, about, event](const Response& response) {
    write.is_answered = true;
    write.not_before = loop_.now() + retry_delay;
    if (response.ok() && event) announce_(about, *event);
    if (!response.ok() && !response.conflict())
      spdlog::warn("cannot mark the node {}: {}", about.name, response.problem);
  });
}

}  // namespace npuward::kube
