#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/job_readers.h"
#include "config/layouts.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr auto usual_npu_resources = std::to_array<std::string_view>(
    {"huawei.com/Ascend910", "huawei.com/Ascend310", "huawei.com/Ascend310P", "huawei.com/npu"});

// "huawei.com/Ascend310P-2c" is two cores of a chip. "ascend-1980" and "Ascend910B4-1" are whole ones.
bool is_part_of_npu(std::string_view resource) {
  const std::string name = in_lower_case(resource);
  constexpr std::string_view family = "huawei.com/ascend";
  if (!name.starts_with(family)) return name == "huawei.com/npu-core";
  const auto dash = name.find('-', family.size() + 1);
  return name.find_first_not_of("-0123456789", dash) != std::string::npos;
}

std::optional<int> read_npus(const Field& amounts, JobWarnings& warnings) {
  std::optional<int> npus;
  for (const Field& amount : amounts.entries()) {
    if (is_npu_resource(amount.key())) {
      npus = npus.value_or(0) + amount.integer(0, most_npus_per_replica);
    } else if (is_part_of_npu(amount.key())) {
      warnings.obstacle(amount,
                        amount.key() + " is part of a chip; ask for whole ones with huawei.com/Ascend910");
    } else if (!suggestion(amount.key(), usual_npu_resources).empty()) {
      // Passing over this would start the job with no chips.
      amount.reject(parse_word(amount.key(), usual_npu_resources).error());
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

std::string read_chip_model(const Field& resources) {
  for (const char* amounts : {"requests", "limits"}) {
    for (const Field& amount : resources[amounts].entries()) {
      if (is_npu_resource(amount.key())) return std::string(chip_model_in(amount.key()));
    }
  }
  return "";
}

// The one named "ascend", else the first that has NPUs, else the first.
Field find_container(JobDraft& draft, const Field& containers) {
  containers.require();
  const std::vector<Field> all = containers.items();
  if (all.empty()) containers.reject("a container is needed");
  auto found =
      std::ranges::find_if(all, [](const Field& each) { return same_word(word_in(each["name"]), "ascend"); });
  if (found == all.end()) {
    found = std::ranges::find_if(
        all, [&](const Field& each) { return read_resources(each["resources"], draft.warnings) > 0; });
    if (found == all.end()) found = all.begin();
    if (draft.spec.kind == JobKind::ascend_job) {
      draft.warnings.add(*found, "MindCluster sets up only a container named \"ascend\"; npuward runs " +
                                     in_quotes(word_in((*found)["name"])));
    }
  }
  for (const Field& other : all) {
    if (&other == &*found) continue;
    draft.warnings.add(
        other, fmt::format("the container {} does not run: only {} does", in_quotes(word_in(other["name"])),
                           in_quotes(word_in((*found)["name"]))));
    other.dismiss();
  }
  return *found;
}

// Empty when the image would have to supply the program.
std::vector<std::string> read_command(const Field& container) {
  std::vector<std::string> command;
  for (const Field& word : container["command"].items()) command.push_back(word.text());
  const bool has_program = !command.empty();
  for (const Field& word : container["args"].items()) command.push_back(word.text());
  // With no entrypoint in the image, the first of args is the program.
  const bool starts_with_program = !command.empty() && !command.front().starts_with('-') &&
                                   command.front().find_first_of(" \n") == std::string::npos;
  return has_program || starts_with_program ? command : std::vector<std::string>{};
}

std::vector<Preparation> read_preparation(JobDraft& draft, const JobDraft::Pod& pod) {
  std::vector<Preparation> steps;
  for (const Field& container : pod.spec["initContainers"].items()) {
    Preparation step{.name = word_in(container["name"]), .command = read_command(container)};
    const bool is_sidecar = same_word(word_in(container["restartPolicy"]), "Always");
    if (is_sidecar || step.command.empty()) {
      draft.warnings.add(container,
                         fmt::format("the init container {} does not run: it {}", in_quotes(step.name),
                                     is_sidecar ? "is a sidecar" : "has no command"));
      container.dismiss();
      continue;
    }
    step.variables = read_variables(draft, container, pod.metadata);
    step.directory = word_in(container["workingDir"]);
    steps.push_back(std::move(step));
  }
  return steps;
}

void name_idle_parts(const JobDraft::Pod& pod, JobWarnings& warnings) {
  for (const Field& port : pod.container["ports"].items()) {
    if (same_word(word_in(port["name"]), "ascendjob-port")) {
      warnings.add(
          port,
          "ascendjob-port has no effect: each generation gets a free port, given in the usual variable");
    } else {
      warnings.no_effect("ports");
    }
    port.dismiss();
  }
  if (const Field hooks = pod.container["lifecycle"]; hooks["preStop"] || hooks["postStart"]) {
    warnings.add(hooks, "lifecycle hooks do not run; a stop signals the ranks themselves");
    hooks.dismiss();
  }
  if (const Field own = pod.spec["hostNetwork"]; own && !own.as(parse_switch)) warnings.no_effect(own.key());
  warnings.accept_only(pod.spec["schedulerName"], "volcano");
}

Duration read_grace_period(const Field& seconds, JobWarnings& warnings) {
  if (!seconds) return JobPolicy{}.grace_period;
  if (seconds.duration(0s) <= longest_grace_period) return seconds.duration(0s);
  warnings.add(seconds, "terminationGracePeriodSeconds is cut to " + format_duration(longest_grace_period));
  return longest_grace_period;
}

}  // namespace

bool is_npu_resource(std::string_view name) {
  return same_word(name, "huawei.com/npu") ||
         (in_lower_case(name).starts_with("huawei.com/ascend") && !is_part_of_npu(name));
}

Role& add_role(JobDraft& draft, const std::string& name, int replicas, const Field& pod_template,
               bool leads) {
  const Field spec = pod_template["spec"];
  // Under this label, the NPU resource counts hundredths of one chip.
  if (const Field share = draft.setting("huawei.com/scheduler.softShareDev.aicoreQuota"))
    share.reject("npuward cannot share a chip between jobs; drop this label, and ask for whole NPUs");
  const JobDraft::Pod pod{pod_template["metadata"], spec, find_container(draft, spec["containers"])};
  Role role{.name = name,
            .replicas = replicas,
            .npus = read_resources(pod.container["resources"], draft.warnings),
            .command = read_command(pod.container),
            .variables = read_variables(draft, pod.container, pod.metadata),
            .directory = word_in(pod.container["workingDir"]),
            .preparation = read_preparation(draft, pod),
            .image = word_in(pod.container["image"]),
            .chip_model = read_chip_model(pod.container["resources"]),
            .mounts = read_mounts(pod, draft.warnings)};
  read_affinity(draft, spec, role);
  if (role.command.empty()) {
    pod.container["command"].refuse_misspelling();
    draft.warnings.obstacle(pod.container["command"], "a command is needed: the image's own is not used");
  }
  if (const Field policy = spec["restartPolicy"]) role.restart_policy = policy.as(parse_name<RestartPolicy>);
  name_idle_parts(pod, draft.warnings);

  // A save needs every rank, so the longest period holds for all.
  Duration& longest = draft.spec.policy.grace_period;
  const Duration grace = read_grace_period(spec["terminationGracePeriodSeconds"], draft.warnings);
  longest = draft.pods.empty() ? grace : std::max(longest, grace);

  draft.pods.insert(leads ? draft.pods.begin() : draft.pods.end(), pod);
  auto& roles = draft.spec.roles;
  return *roles.insert(leads ? roles.begin() : roles.end(), std::move(role));
}

}  // namespace npuward
