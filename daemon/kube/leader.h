#pragma once

#include <list>

#include "daemon/controller/controller_service.h"
#include "daemon/kube/candidate.h"
#include "daemon/kube/node_marker.h"
#include "daemon/kube/owned_jobs.h"
#include "daemon/kube/record_secrets.h"
#include "recovery/kube/guests.h"

namespace npuward::kube {

// What the leading controller adds in Kubernetes: records in the API, marks on nodes, and evictions of
// guests.
class Leader {
 public:
  struct Outlets {
    std::function<void(std::vector<controller::StoredRecord>)> on_loaded;
    std::function<void(std::string why)> on_fatal;
  };
  Leader(EventLoop& loop, const Candidate& candidate, bool observe, Outlets outlets);

  // These three come once it has loaded, in this order. The service outlives this.
  [[nodiscard]] bool observes() const;
  [[nodiscard]] ControllerService::Outlets adapt(ControllerService::Outlets outlets);
  void serve(ControllerService& service);

 private:
  void load();
  Result<std::vector<controller::StoredRecord>> sort_records(
      const std::map<std::string, RecordSecrets::Stored>& all);
  void decide_after(Duration delay);
  void decide();
  void follow_mind_cluster();
  void fence_dead_nodes();
  void perform(KeepEviction& keep);
  void perform(ReadOwner& read);
  void perform(OrderStop& stop) const;
  void perform(EvictPod& evict);
  void perform(Announce& announce);
  void call(Call call, std::function<void(const Response&)> done);

  EventLoop& loop_;
  const Candidate& candidate_;
  bool is_set_to_observe_;
  Outlets outlets_;
  RecordSecrets records_;
  std::map<std::string, Eviction> loaded_evictions_;
  ControllerService::Outlets service_outlets_;
  ControllerService* service_ = nullptr;
  std::optional<Guests> guests_;
  std::optional<OwnedJobs> owned_;
  NodeMarker marker_;
  std::list<Subscription> calls_;
  Time next_fencing_;
  Subscription timer_;
};

}  // namespace npuward::kube
