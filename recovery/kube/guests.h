#pragma once

// Carries out graceExit and forceExit for guests, by eviction. Their owners make the pods again.

#include <variant>

#include "recovery/kube/call.h"
#include "recovery/kube/cluster_state.h"
#include "recovery/kube/eviction.h"
#include "recovery/kube/guest_policy.h"

namespace npuward::kube {

// A guest is known by the uid of its pods' controller.
struct KeepEviction {
  std::string guest;
  std::optional<Eviction> eviction;  // Absent: forget it.
};
struct ReadOwner {
  std::string uid;
  std::string path;
};
struct OrderStop {
  std::string node;
  StopPod order;
};
struct EvictPod {
  enum class Manner { dry_run, evict, force };
  std::string guest;
  Reference pod;
  Manner manner = Manner::evict;
  std::optional<Duration> grace;  // Absent: the pod's own.
};
struct Announce {
  Reference about;
  JobEvent event;
};
using GuestAction = std::variant<KeepEviction, ReadOwner, OrderStop, EvictPod, Announce>;

class Guests {
 public:
  Guests(controller::Fleet& fleet, const ClusterState& cluster, Duration grace_over_time,
         const std::map<std::string, Eviction>& stored);

  // The outcomes of actions. Each but OrderStop and Announce has exactly one.
  void kept(Time now, const std::string& guest, bool succeeded);
  // With no metadata, it cannot be read: for now, or for good.
  void owner_read(Time now, const std::string& uid, std::optional<Metadata> metadata, bool is_final);
  void eviction_answered(Time now, const EvictPod& evict, const Response& response);
  void pod_reported(const std::string& node, const PodStopping& status);

  // Call it after any of those, and a few times a second, but only while the cluster's state is current.
  [[nodiscard]] std::vector<GuestAction> decide(Time now);

 private:
  struct Attempt {
    Time next_order;
    Time next_eviction;
    bool is_allowed = false;
    std::optional<PodStopping> report;
  };
  struct Guest {
    Eviction eviction;
    std::optional<Eviction> stored;
    std::optional<Eviction> in_flight;
    Time retry_at;
    std::vector<Announce> held;
    std::map<std::string, Attempt> attempts;  // By pod uid.
    Time last_wanted;
  };
  struct KnownOwner {
    std::optional<Metadata> metadata;
    bool is_read = false;
    Time expires = Time::max();
  };

  // In guests.cpp: whether to evict.
  void examine(const Pod& pod, const controller::Node& node);
  std::optional<std::vector<Metadata>> owners_of(const Pod& pod, Reference& job);
  bool is_restrained(const Reference& job, const controller::Node& node, const Complaint& complaint,
                     const Remedy& remedy);
  void open(Guest& guest, const Reference& job, const Pod& pod, const Complaint& complaint,
            const Remedy& remedy);
  void add_victims(Eviction& eviction, const Pod& pod, bool whole_job) const;
  void say_once(const Reference& about, const std::string& reason, const std::string& message);
  void keep(const std::string& id, Guest& guest);

  // In guest_stages.cpp: how.
  void advance(Guest& guest);
  void end_asking(Guest& guest);
  void end_saving(Guest& guest);
  void enter(Guest& guest, EvictionStage stage) const;
  void close(Guest& guest, IncidentOutcome outcome, const std::string& reason, const std::string& what) const;
  void note(Guest& guest, EventKind kind, const std::string& reason, std::string message) const;
  void act(const std::string& id, Guest& guest, const Victim& victim, const Pod& pod);
  [[nodiscard]] const Pod* pod_of(const Eviction& eviction, const Victim& victim) const;
  [[nodiscard]] const controller::Node* heard_node(const std::string& name) const;
  [[nodiscard]] bool is_overdue(const Eviction& eviction) const;

  controller::Fleet& fleet_;
  const ClusterState& cluster_;
  Duration grace_over_time_;
  Time now_;
  std::map<std::string, Guest> guests_;
  std::map<std::string, KnownOwner> owners_;
  std::map<std::string, Time> said_;
  std::vector<GuestAction> actions_;
};

}  // namespace npuward::kube
