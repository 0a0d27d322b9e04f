#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr auto pod_fields = std::to_array<std::pair<std::string_view, PodField>>({
    {"status.hostIP", PodField::address},
    {"status.podIP", PodField::address},
    {"spec.nodeName", PodField::node_name},
    {"metadata.name", PodField::pod_name},
    {"metadata.namespace", PodField::project},
    {"metadata.uid", PodField::uid},
});
// Labels and annotations that Volcano and Kubernetes add to a pod.
constexpr auto index_keys =
    std::to_array<std::string_view>({"volcano.sh/task-index", "batch.kubernetes.io/job-completion-index"});
constexpr auto job_name_keys = std::to_array<std::string_view>(
    {"volcano.sh/job-name", "batch.kubernetes.io/job-name", "job-name", "scheduling.k8s.io/group-name"});

// So that nothing in the text is taken for a $(NAME).
std::string as_literal(std::string_view text) {
  std::string literal;
  for (const char letter : text) literal.append(letter == '$' ? 2 : 1, letter);
  return literal;
}

// The KEY of "metadata.labels['KEY']" or "metadata.annotations['KEY']", else empty.
std::string key_in(const std::string& path) {
  const auto start = path.find("['");
  if (!path.starts_with("metadata.") || !path.ends_with("']") || start == std::string::npos) return "";
  return path.substr(start + 2, path.size() - start - 4);
}

bool read_field_reference(const Field& reference, const Field& pod_metadata, const std::string& job,
                          Variable& variable) {
  reference["apiVersion"].dismiss();
  const std::string path = reference["fieldPath"].word();
  for (const auto& [known, field] : pod_fields) {
    if (same_word(path, known)) variable.field = field;
  }
  const std::string key = key_in(path);
  if (is_npu_resource(key)) variable.field = PodField::chips;
  if (std::ranges::count(index_keys, key) > 0) variable.field = PodField::index;
  if (variable.field || key.empty()) return variable.field.has_value();
  const Field label = label_or_annotation(pod_metadata, key);
  if (!label && std::ranges::count(job_name_keys, key) == 0) return false;
  variable.value = label ? as_literal(label.text()) : job;
  return true;
}

Field config_map_data(JobDraft& draft, const Field& reference) {
  reference["optional"].dismiss();
  const std::string name = reference["name"].word();
  draft.used_neighbours.push_back(name);
  return draft.neighbour("ConfigMap", name)["data"];
}

SecretKey read_secret(const Field& reference, std::string key) {
  const std::string name = reference["name"].word();
  if (const auto valid = check_name(name); !valid) reference["name"].reject(valid.error());
  return {name, std::move(key), reference["optional"] && reference["optional"].as(parse_switch)};
}

// False when the value needs Kubernetes.
bool read_source(JobDraft& draft, const Field& source, const Field& pod_metadata, Variable& variable) {
  if (const Field reference = source["fieldRef"])
    return read_field_reference(reference, pod_metadata, draft.spec.name, variable);
  if (const Field reference = source["secretKeyRef"]) {
    if (reference["key"].word().empty()) reference["key"].reject("a value is needed");
    variable.secret = read_secret(reference, reference["key"].word());
    return true;
  }
  const Field reference = source["configMapKeyRef"];
  const Field value = reference ? config_map_data(draft, reference)[reference["key"].word()] : reference;
  if (value) variable.value = as_literal(value.text());
  return static_cast<bool>(value);
}

std::vector<Variable> read_whole_maps(JobDraft& draft, const Field& env_from) {
  std::vector<Variable> variables;
  for (const Field& source : env_from.items()) {
    const std::string prefix = word_in(source["prefix"]);
    if (const Field secret = source["secretRef"]) {
      variables.push_back({.name = prefix + '*', .secret = read_secret(secret, "")});
      continue;
    }
    const Field reference = source["configMapRef"];
    const Field data = reference ? config_map_data(draft, reference) : reference;
    for (const Field& entry : data.entries())
      variables.push_back({.name = prefix + entry.key(), .value = entry ? as_literal(entry.text()) : ""});
    if (data) continue;
    draft.warnings.add(source, "envFrom has no effect unless it names a secret, or a ConfigMap in this file");
    source.dismiss();
  }
  return variables;
}

}  // namespace

std::vector<Variable> read_variables(JobDraft& draft, const Field& container, const Field& pod_metadata) {
  std::vector<Variable> variables = read_whole_maps(draft, container["envFrom"]);
  for (const Field& entry : container["env"].items()) {
    Variable variable{.name = entry["name"].word()};
    if (const auto valid = check_variable_name(variable.name); !valid) entry["name"].reject(valid.error());
    if (const Field value = entry["value"]) variable.value = value.text();
    if (const Field source = entry["valueFrom"]) {
      if (!variable.value.empty()) source.reject("a variable has value or valueFrom, not both");
      if (!read_source(draft, source, pod_metadata, variable)) {
        draft.warnings.add(
            source, fmt::format("the variable {} is not set: its valueFrom needs Kubernetes", variable.name));
        continue;
      }
    }
    variables.push_back(std::move(variable));
  }
  return variables;
}

}  // namespace npuward
