#pragma once

#include <filesystem>
#include <string>

namespace npuward {

// How to reach the Kubernetes API. The defaults are those of a pod.
struct KubeCredentials {
  std::string server;  // Empty: what KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT say.
  std::filesystem::path ca_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
  std::filesystem::path token_file = "/var/run/secrets/kubernetes.io/serviceaccount/token";
};

}  // namespace npuward
