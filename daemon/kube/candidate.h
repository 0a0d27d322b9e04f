#pragma once

#include "daemon/kube/cache.h"
#include "daemon/kube/elector.h"
#include "recovery/history.h"
#include "recovery/kube/cluster_state.h"

namespace npuward::kube {

// What every replica of the controller does: it follows the cluster, so that it is ready to lead, and stands
// for election.
class Candidate {
 public:
  // Apart, so that a flood of one kind delays no other.
  struct Clients {
    std::unique_ptr<Client> lease;
    std::unique_ptr<Client> records;
    std::unique_ptr<Client> objects;
    std::unique_ptr<Client> events;
  };
  static Result<Clients> open_clients(EventLoop& loop, const KubeSettings& settings);

  Candidate(EventLoop& loop, const KubeSettings& settings, Clients clients, Elector::Outlets outlets);

  [[nodiscard]] const KubeSettings& settings() const { return settings_; }
  [[nodiscard]] const Clients& clients() const { return clients_; }
  [[nodiscard]] const ClusterState& cluster() const { return cluster_; }
  // While it is not, what `cluster` says is no ground for any action.
  [[nodiscard]] bool is_current() const;
  // Its recovery, that is. The device plugin and Ascend Operator restart nothing on a fault.
  [[nodiscard]] bool sees_mind_cluster() const;
  [[nodiscard]] bool leads() const { return elector_ && elector_->leads(); }
  [[nodiscard]] std::int64_t term() const { return elector_ ? elector_->term() : 0; }
  void post_event(const Reference& about, const JobEvent& event) const;
  // Gives the Lease up, running the loop for a moment. Nothing may decide any more.
  void resign();

 private:
  void stand_once_current();

  EventLoop& loop_;
  const KubeSettings& settings_;
  Clients clients_;
  Elector::Outlets outlets_;
  ClusterState cluster_;
  Cache<Pod> pods_;
  Cache<Node> nodes_;
  Cache<AnyObject> rescheduler_notes_;
  std::optional<Elector> elector_;
};

}  // namespace npuward::kube
