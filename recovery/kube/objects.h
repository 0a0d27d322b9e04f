#pragma once

// The fields that we read of Kubernetes' objects, in the API's own shape: `pod_i_p` is "podIP". Since these
// leave most fields out, an object is changed by a patch and never by writing one of them back.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/record.h"

namespace npuward::kube {

using Strings = std::map<std::string, std::string>;

struct Owner {
  std::string api_version;
  std::string kind;
  std::string name;
  std::string uid;
  bool controller = false;
  NPUWARD_RECORD(Owner, api_version, kind, name, uid, controller)
};

struct Metadata {
  std::string name;
  std::string namespace_;  // NOLINT(readability-identifier-naming)
  std::string uid;
  std::string resource_version;
  std::string deletion_timestamp;  // Empty unless it is being deleted.
  Strings labels;
  Strings annotations;
  std::vector<Owner> owner_references;
  NPUWARD_RECORD(Metadata, name, namespace_, uid, resource_version, deletion_timestamp, labels, annotations,
                 owner_references)

  // Null if nothing controls it.
  [[nodiscard]] const Owner* controller() const {
    const auto found = std::ranges::find(owner_references, true, &Owner::controller);
    return found == owner_references.end() ? nullptr : &*found;
  }
  // "namespace/name", or the name alone.
  [[nodiscard]] std::string key() const { return namespace_.empty() ? name : namespace_ + "/" + name; }
};

struct Condition {
  std::string type;
  std::string status;  // "True", "False" or "Unknown".
  std::string reason;
  std::string message;
  NPUWARD_RECORD(Condition, type, status, reason, message)
};

struct Taint {
  std::string key;
  std::string value;
  std::string effect;
  std::optional<std::string> time_added;
  NPUWARD_RECORD(Taint, key, value, effect, time_added)
};

struct Node {
  struct Spec {
    std::vector<Taint> taints;
    bool unschedulable = false;
    NPUWARD_RECORD(Spec, taints, unschedulable)
  };
  struct Status {
    std::vector<Condition> conditions;
    NPUWARD_RECORD(Status, conditions)
  };
  Metadata metadata;
  Spec spec;
  Status status;
  NPUWARD_RECORD(Node, metadata, spec, status)
};

struct Container {
  struct Resources {
    Strings limits;
    NPUWARD_RECORD(Resources, limits)
  };
  std::string name;
  Resources resources;
  NPUWARD_RECORD(Container, name, resources)
};

struct Terminated {
  int exit_code = 0;
  std::string reason;
  NPUWARD_RECORD(Terminated, exit_code, reason)
};

struct Waiting {
  std::string reason;
  std::string message;
  NPUWARD_RECORD(Waiting, reason, message)
};

struct ContainerStatus {
  struct State {
    std::optional<Waiting> waiting;
    std::optional<Terminated> terminated;
    NPUWARD_RECORD(State, waiting, terminated)
  };
  std::string name;
  std::string container_i_d;  // "containerd://0a1b…"
  State state;
  NPUWARD_RECORD(ContainerStatus, name, container_i_d, state)
};

struct Pod {
  struct Spec {
    std::string node_name;
    std::int64_t termination_grace_period_seconds = 30;
    std::vector<Container> containers;
    NPUWARD_RECORD(Spec, node_name, termination_grace_period_seconds, containers)
  };
  struct Status {
    std::string phase;
    std::string pod_i_p;
    std::vector<Condition> conditions;
    std::vector<ContainerStatus> container_statuses;
    std::vector<ContainerStatus> init_container_statuses;
    std::string message;
    NPUWARD_RECORD(Status, phase, pod_i_p, conditions, container_statuses, init_container_statuses, message)
  };
  Metadata metadata;
  Spec spec;
  Status status;
  NPUWARD_RECORD(Pod, metadata, spec, status)

  [[nodiscard]] bool has_ended() const { return status.phase == "Succeeded" || status.phase == "Failed"; }
};

struct Lease {
  struct Spec {
    std::string holder_identity;
    int lease_duration_seconds = 0;
    int lease_transitions = 0;
    std::string acquire_time;
    std::string renew_time;
    NPUWARD_RECORD(Spec, holder_identity, lease_duration_seconds, lease_transitions, acquire_time, renew_time)
  };
  Metadata metadata;
  Spec spec;
  NPUWARD_RECORD(Lease, metadata, spec)
};

// An object of any kind.
struct AnyObject {
  Metadata metadata;
  NPUWARD_RECORD(AnyObject, metadata)
};

// A Secret, whose values are base64, or a ConfigMap.
struct DataObject {
  Metadata metadata;
  Strings data;
  NPUWARD_RECORD(DataObject, metadata, data)
};

struct Reference {
  std::string api_version;
  std::string kind;
  std::string namespace_;  // NOLINT(readability-identifier-naming)
  std::string name;
  std::string uid;
  NPUWARD_RECORD(Reference, api_version, kind, namespace_, name, uid)
};

}  // namespace npuward::kube
