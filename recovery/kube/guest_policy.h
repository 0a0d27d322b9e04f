#pragma once

// A guest is a job whose pods another controller makes: Ascend Operator, Volcano or Kubernetes itself. This
// is what is wrong with one of its pods, and what its labels ask for then.

#include "recovery/controller/fleet.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

// On pods that npuward itself makes and recovers.
inline constexpr const char* instance_label = "npuward.io/instance";

// Most serious first.
enum class Harm { interrupts, drain, sub_healthy };

struct Complaint {
  Harm harm = Harm::sub_healthy;
  std::string cause;
  bool is_drill = false;
  bool is_certain = true;  // Otherwise nothing says which chips the pod has.
};

// What has been read of a node that is Unknown, or not yet probed, gives none.
std::optional<Complaint> complaint_about(const Pod& pod, const controller::Node& node);

struct Remedy {
  std::string strategy;  // "graceExit" or "forceExit". Empty: leave it.
  std::string rule;      // The setting that says so.
  bool whole_job = true;
  int signal = 15;
};

// `owners` go upwards from the pod's controller. As in a job file, the job's word outranks the pod's.
Remedy remedy_for(const Pod& pod, const std::vector<Metadata>& owners, Harm harm);

// Where an owner can be read. Empty for a kind whose labels we do not look at.
std::string path_of(const Owner& owner, const std::string& name_space);

}  // namespace npuward::kube
