#include "recovery/kube/cluster_state.h"

#include "recovery/kube/pod_chips.h"

namespace npuward::kube {

void ClusterState::set_pod(const std::string& key, const Pod* pod) {
  if (const auto old = pods_.extract(key)) {
    by_node_.erase({old.mapped().spec.node_name, key});
    if (const Owner* owner = old.mapped().metadata.controller()) by_controller_.erase({owner->uid, key});
    clusterd_.erase(key);
  }
  if (pod == nullptr) return;
  pods_[key] = *pod;
  if (npus_of(*pod) > 0) by_node_.emplace(pod->spec.node_name, key);
  if (const Owner* owner = pod->metadata.controller()) by_controller_.emplace(owner->uid, key);
  const Metadata& metadata = pod->metadata;
  // Its namespace counts too, or anyone who may create a pod could switch recovery off.
  if (metadata.namespace_ == "mindx-dl" && metadata.name.starts_with("clusterd-") && !pod->has_ended())
    clusterd_.insert(key);
}

void ClusterState::set_node(const std::string& name, const Node* node) {
  nodes_.erase(name);
  if (node != nullptr) nodes_[name] = *node;
}

const Pod* ClusterState::pod(const std::string& key) const {
  const auto found = pods_.find(key);
  return found == pods_.end() ? nullptr : &found->second;
}

std::vector<const Pod*> ClusterState::look_up(const Index& index, const std::string& value) const {
  std::vector<const Pod*> found;
  for (auto entry = index.lower_bound({value, ""}); entry != index.end() && entry->first == value; ++entry)
    found.push_back(pod(entry->second));
  return found;
}

std::vector<const Pod*> ClusterState::pods_on(const std::string& node) const {
  return look_up(by_node_, node);
}

std::vector<const Pod*> ClusterState::pods_controlled_by(const std::string& uid) const {
  return look_up(by_controller_, uid);
}

}  // namespace npuward::kube
