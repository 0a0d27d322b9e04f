#pragma once

#include <set>

#include "daemon/kube/cache.h"
#include "recovery/controller/controller_core.h"

namespace npuward::kube {

// Stands in for the Ascend Operator: tells the controller of AscendJobs and their pods, and makes the API
// agree with each record that the controller has stored.
class OwnedJobs {
 public:
  OwnedJobs(EventLoop& loop, Client& client, OwnedJobSettings settings,
            const std::vector<controller::StoredRecord>& records,
            std::function<void(controller::Event)> tell);

  void on_stored(const controller::JobRecord& record);
  void on_forgotten(const std::string& uid);
  // Null if it has gone.
  [[nodiscard]] const Metadata* find(const std::string& uid) const;

 private:
  struct Known {
    std::string key;  // Empty once the AscendJob has gone.
    std::optional<controller::JobRecord> record;
    std::set<std::string> pods;                     // Keys.
    std::map<std::string, Subscription> under_way;  // Calls, by what they are for.
    std::map<std::string, std::string> refusals;    // Why the last of each failed.
    std::set<std::string> created;                  // Instances whose pods the cache has yet to show.
    std::string written_status;
    bool has_pod_group = false;
    Time not_before;
  };
  void on_job(const std::string& key, const RawObject* job);
  void on_pod(const std::string& key, const Pod* pod);
  void look_soon(const std::string& uid, Duration delay);
  void look_at_due();
  void look_at(const std::string& uid, Known& known);
  void take_up(const RawObject& job, Known& known);
  void provide_pods(const RawObject& job, Known& known, const controller::JobRecord& record,
                    const std::vector<const Pod*>& pods);
  void keep_status(const std::string& uid, Known& known, Call status);
  void call(const std::string& uid, const std::string& purpose, Call call,
            std::function<void(Known&)> on_success = {});

  EventLoop& loop_;
  Client& client_;
  OwnedJobSettings settings_;
  std::function<void(controller::Event)> tell_;
  std::map<std::string, Known> known_;           // By uid.
  std::map<std::string, std::string> job_uids_;  // By key.
  std::map<std::string, std::string> pod_owners_;
  std::map<std::string, Time> due_;
  Subscription timer_;
  Time timer_at_ = Time::max();
  Cache<RawObject> jobs_;
  Cache<Pod> pods_;
};

}  // namespace npuward::kube
