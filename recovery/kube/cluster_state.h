#pragma once

#include <set>

#include "recovery/kube/objects.h"

namespace npuward::kube {

// The pods and nodes as last seen, indexed.
class ClusterState {
 public:
  // Null: it has gone.
  void set_pod(const std::string& key, const Pod* pod);
  void set_node(const std::string& name, const Node* node);

  [[nodiscard]] const Pod* pod(const std::string& key) const;
  [[nodiscard]] const std::map<std::string, Node>& nodes() const { return nodes_; }
  // Only those with NPUs.
  [[nodiscard]] std::vector<const Pod*> pods_on(const std::string& node) const;
  [[nodiscard]] std::vector<const Pod*> pods_controlled_by(const std::string& uid) const;
  [[nodiscard]] bool runs_clusterd() const { return !clusterd_.empty(); }

 private:
  using Index = std::set<std::pair<std::string, std::string>>;  // The second is a pod's key.
  [[nodiscard]] std::vector<const Pod*> look_up(const Index& index, const std::string& value) const;

  std::map<std::string, Pod> pods_;
  std::map<std::string, Node> nodes_;
  Index by_node_;
  Index by_controller_;
  std::set<std::string> clusterd_;
};

}  // namespace npuward::kube
