#pragma once

// One exchange with the Kubernetes API.

#include <string>
#include <string_view>

#include "config/record.h"

namespace npuward::kube {

enum class Verb { get, create, replace, merge_patch, strategic_patch, remove };
NPUWARD_NAMES(Verb, "get", "create", "replace", "merge", "strategic merge", "delete")

// To compare and swap, put metadata.resourceVersion in the body of a replacement or a patch.
struct Call {
  Verb verb = Verb::get;
  std::string path;  // With its query: "/api/v1/nodes?limit=1".
  std::string body;  // JSON.
  NPUWARD_RECORD(Call, verb, path, body)
};

struct Response {
  int status = 0;  // Zero: no answer came, and the call may or may not have had its effect.
  std::string body;
  std::string problem;  // For people. Empty when it succeeded.

  [[nodiscard]] bool ok() const { return status / 100 == 2; }
  [[nodiscard]] bool not_found() const { return status == 404; }
  // The object has changed since it was read, or exists already.
  [[nodiscard]] bool conflict() const { return status == 409; }
  [[nodiscard]] bool expired() const { return status == 410; }
};

// For a value in a query.
std::string percent_encoded(std::string_view text);

}  // namespace npuward::kube
