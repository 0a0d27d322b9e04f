#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "config/time.h"

namespace npuward {

class Field;

// How to reach the Kubernetes API. The defaults are those of a pod.
struct KubeCredentials {
  std::string server;  // Empty: what KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT say.
  std::filesystem::path ca_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
  std::filesystem::path token_file = "/var/run/secrets/kubernetes.io/serviceaccount/token";
};

// For the AscendJobs whose pods npuward makes.
struct OwnedJobSettings {
  std::string image;
  std::string program = "/opt/npuward/bin/npuward";
  std::string socket_directory = "/var/lib/npuward/agent/pods";
  bool volcano = false;
};

struct KubeSettings {
  KubeCredentials credentials;
  std::string name_space;        // Of the Lease and the records.
  std::string name = "npuward";  // The Lease's, and the start of the records'.
  Duration lease_duration = 15s;
  Duration grace_over_time = 900s;
  bool yields_to_mind_cluster = true;
  std::optional<OwnedJobSettings> owned_jobs;
};

KubeSettings read_kube_settings(const Field& section, const std::filesystem::path& file);

}  // namespace npuward
