#pragma once

// The calls that change something. Their JSON is all built in one source file, since that is slow to compile.

#include "config/kube_settings.h"
#include "recovery/kube/election.h"
#include "recovery/kube/guests.h"

namespace npuward::kube {

std::string lease_path(const KubeSettings& settings);
// An empty holder gives the Lease up.
Call claim_call(const KubeSettings& settings, const Election::Claim& claim, const std::string& holder,
                Time now);

// With no version, it creates the Secret. The values are not yet in base64.
Call secret_call(const Metadata& metadata, const Strings& values);
// Empty if it has no such value.
std::string secret_value(const DataObject& secret, const std::string& key);

// Taints are one list, so this holds only for the version that was seen.
Call taints_call(const Node& node, const std::vector<Taint>& taints);
Call condition_call(const Node& node, const std::optional<Condition>& condition, Time now);

Call eviction_call(const EvictPod& evict);
Call event_call(const Reference& about, const JobEvent& event);

}  // namespace npuward::kube
