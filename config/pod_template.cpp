#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr auto npu_resources = std::to_array<std::string_view>(
    {"huawei.com/Ascend910", "huawei.com/Ascend310", "huawei.com/Ascend310P", "huawei.com/npu"});

constexpr auto pod_fields = std::to_array<std::pair<std::string_view, PodField>>({
    {"status.hostIP", PodField::address},
    {"status.podIP", PodField::address},
    {"spec.nodeName", PodField::node_name},
    {"metadata.name", PodField::pod_name},
    {"metadata.namespace", PodField::project},
});

std::optional<PodField> pod_field_at(std::string_view path) {
  for (const auto& [known, field] : pod_fields) {
    if (same_word(path, known)) return field;
  }
  for (const std::string_view resource : npu_resources) {
    if (same_word(path, fmt::format("metadata.annotations['{}']", resource))) return PodField::chips;
  }
  return std::nullopt;
}

std::vector<Variable> read_variables(const Field& env, JobWarnings& warnings) {
  std::vector<Variable> variables;
  for (const Field& entry : env.items()) {
    Variable variable{.name = entry["name"].word()};
    if (const auto valid = check_variable_name(variable.name); !valid) entry["name"].reject(valid.error());
    if (const Field value = entry["value"]) variable.value = value.text();
    if (const Field source = entry["valueFrom"]) {
      if (!variable.value.empty()) source.reject("a variable has value or valueFrom, not both");
      const Field reference = source["fieldRef"];
      reference["apiVersion"].dismiss();
      if (reference) variable.field = pod_field_at(reference["fieldPath"].text());
      if (!variable.field) {
        warnings.add(
            fmt::format("the variable {} is not set: its valueFrom needs Kubernetes", variable.name));
        continue;
      }
    }
    variables.push_back(std::move(variable));
  }
  return variables;
}

std::optional<int> read_npus(const Field& amounts, JobWarnings& warnings) {
  std::optional<int> npus;
  for (const Field& amount : amounts.entries()) {
    const auto known = parse_word(amount.key(), npu_resources);
    if (known) {
      npus = npus.value_or(0) + amount.integer(0, most_npus_per_replica);
    } else if (in_lower_case(amount.key()).starts_with("huawei.com/") ||
               !suggestion(amount.key(), npu_resources).empty()) {
      // Passing over this would start the job with no chips.
      amount.reject(known.error());
    } else {
      warnings.no_effect(amount.key());
    }
  }
  return npus;
}

int read_resources(const Field& resources, JobWarnings& warnings) {
  const auto requested = read_npus(resources["requests"], warnings);
  const auto limit = read_npus(resources["limits"], warnings);
  if (requested && limit && *requested != *limit) {
    resources.reject(
        fmt::format("requests has {} NPUs and limits has {}; make them equal", *requested, *limit));
  }
  return requested.value_or(limit.value_or(0));
}

Field find_container(const Field& containers, JobWarnings& warnings) {
  containers.require();
  const std::vector<Field> all = containers.items();
  const auto name_of_container = [](const Field& each) { return each["name"] ? each["name"].word() : ""; };
  const auto found = std::ranges::find_if(
      all, [&](const Field& each) { return same_word(name_of_container(each), "ascend"); });
  if (found == all.end() && all.size() != 1) containers.reject("name the container that trains \"ascend\"");
  if (found == all.end()) {
    warnings.add("MindCluster sets up only a container named \"ascend\"; npuward runs the only one there is");
    return all.front();
  }
  for (const Field& other : all) {
    if (&other == &*found) continue;
    warnings.add(fmt::format("the container {} does not run: only \"ascend\" does",
                             in_quotes(name_of_container(other))));
    other.dismiss();
  }
  return *found;
}

// Kubernetes replaces $(NAME) with a variable's value, where a shell would run NAME.
void warn_of_references(std::string_view text, JobWarnings& warnings) {
  for (auto start = text.find("$("); start != std::string_view::npos; start = text.find("$(", start + 1)) {
    const auto end = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", start + 2);
    if (end == std::string_view::npos || end == start + 2 || text[end] != ')') continue;
    warnings.add(fmt::format("$({0}) is not replaced as Kubernetes would; in a shell command, write ${{{0}}}",
                             text.substr(start + 2, end - start - 2)));
  }
}

Role read_container(const Field& container, JobWarnings& warnings) {
  Role role;
  container["command"].require("a command is needed: it runs on the host, with no image to supply one");
  for (const char* key : {"command", "args"}) {
    for (const Field& argument : container[key].items()) role.command.push_back(argument.text());
  }
  role.variables = read_variables(container["env"], warnings);
  for (const std::string& argument : role.command) warn_of_references(argument, warnings);
  for (const Variable& variable : role.variables) warn_of_references(variable.value, warnings);
  role.npus = read_resources(container["resources"], warnings);
  if (const Field directory = container["workingDir"]) role.directory = directory.word();
  for (const Field& port : container["ports"].items()) {
    if (port["name"] && same_word(port["name"].text(), "ascendjob-port")) {
      warnings.add(
          "ascendjob-port has no effect: each generation gets a free port, given in the usual variable");
    } else {
      warnings.no_effect("ports");
    }
    port.dismiss();
  }
  return role;
}

}  // namespace

PodTemplate read_pod_template(const Field& pod_template, JobWarnings& warnings) {
  const Field spec = pod_template["spec"];
  PodTemplate pod{.role = read_container(find_container(spec["containers"], warnings), warnings)};
  if (const Field grace = spec["terminationGracePeriodSeconds"]) {
    pod.grace_period = grace.duration(0s);
    if (pod.grace_period > longest_grace_period)
      grace.reject("must be at most " + format_duration(longest_grace_period));
  }
  for (const Field& selector : spec["nodeSelector"].entries())
    warnings.no_effect("nodeSelector " + selector.key());
  for (const char* key : {"labels", "annotations"}) {
    for (const Field& entry : pod_template["metadata"][key].entries())
      warnings.no_effect("the pod's " + entry.key());
  }
  return pod;
}

}  // namespace npuward
