#include <fmt/core.h>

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
});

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

bool read_field_reference(const Field& reference, const Field& pod_metadata, Variable& variable) {
  reference["apiVersion"].dismiss();
  const std::string path = reference["fieldPath"].word();
  for (const auto& [known, field] : pod_fields) {
    if (same_word(path, known)) variable.field = field;
  }
  const std::string key = key_in(path);
  if (is_npu_resource(key)) variable.field = PodField::chips;
  if (variable.field || key.empty()) return variable.field.has_value();
  const Field label = label_or_annotation(pod_metadata, key);
  if (label) variable.value = as_literal(label.text());
  return static_cast<bool>(label);
}

Field config_map_data(JobDraft& draft, const Field& reference) {
  reference["optional"].dismiss();
  const std::string name = reference["name"].word();
  draft.used_neighbours.push_back(name);
  return draft.neighbour("ConfigMap", name)["data"];
}

// False when the value needs Kubernetes.
bool read_source(JobDraft& draft, const Field& source, const Field& pod_metadata, Variable& variable) {
  if (const Field reference = source["fieldRef"])
    return read_field_reference(reference, pod_metadata, variable);
  if (const Field reference = source["secretKeyRef"]) {
    variable.secret = {.name = reference["name"].word(),
                       .key = reference["key"].word(),
                       .optional = reference["optional"] && reference["optional"].as(parse_switch)};
    if (const auto valid = check_name(variable.secret->name); !valid) reference["name"].reject(valid.error());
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
    const Field reference = source["configMapRef"];
    const Field data = reference ? config_map_data(draft, reference) : reference;
    const std::string prefix = word_in(source["prefix"]);
    for (const Field& entry : data.entries())
      variables.push_back({.name = prefix + entry.key(), .value = entry ? as_literal(entry.text()) : ""});
    if (data) continue;
    draft.warnings.add(source,
                       "envFrom has no effect unless it names a ConfigMap in this file; "
                       "for a secret, give each variable a secretKeyRef");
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
