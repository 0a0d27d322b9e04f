#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <sstream>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr std::string_view rings_prefix = "rings-config-";
constexpr std::string_view usual_table_folder = "/user/serverid/devindex/config";

// NAME=PATH pairs, in a list or with commas or line breaks between them.
Environment read_paths(const Field& field) {
  Environment paths;
  if (!field) return paths;
  for (const Field& part : field.is_list() ? field.items() : std::vector{field}) {
    std::string text = part.text();
    if (!field.is_list()) std::ranges::replace(text, ',', '\n');
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      const std::string_view pair = without_outer_spaces(line);
      if (pair.empty()) continue;
      const auto equals = pair.find('=');
      if (equals == 0 || equals >= pair.size() - 1)
        part.reject(in_quotes(pair) + " is not NAME=PATH, such as DATA=/mnt/data");
      const std::string name(without_outer_spaces(pair.substr(0, equals)));
      if (!paths.emplace(name, without_outer_spaces(pair.substr(equals + 1))).second)
        part.reject(in_quotes(name) + " appears twice");
    }
  }
  return paths;
}

bool mounts_rank_table(const JobDraft::Pod& pod) {
  const auto is_table = [](const Field& mount) {
    return word_in(mount["mountPath"]).starts_with(usual_table_folder);
  };
  const auto is_rings = [](const Field& volume) {
    return word_in(volume["configMap"]["name"]).starts_with(rings_prefix);
  };
  return std::ranges::any_of(pod.container["volumeMounts"].items(), is_table) ||
         std::ranges::any_of(pod.spec["volumes"].items(), is_rings);
}

// The Ascend Operator writes the table into a volume of this name, whatever the job's labels.
bool has_rank_table_volume(const JobDraft::Pod& pod) {
  return std::ranges::any_of(pod.spec["volumes"].items(),
                             [](const Field& volume) { return word_in(volume["name"]) == "ranktable"; });
}

// Whether MindCluster would write a rank table for this job.
bool expects_rank_table(JobDraft& draft) {
  const Field ring = draft.setting("ring-controller.atlas");
  const std::string name = std::string(rings_prefix) + draft.spec.name;
  const Field rings = draft.neighbour("ConfigMap", name);
  const bool is_mounted = std::ranges::any_of(draft.pods, mounts_rank_table);
  if (!ring && !(is_mounted && std::ranges::any_of(draft.pods, has_rank_table_volume))) {
    if (rings || is_mounted)
      draft.warnings.add(
          "no hccl.json is written without the label ring-controller.atlas, such as ascend-910b");
    return false;
  }
  if (rings) draft.used_neighbours.push_back(name);
  const Field theirs = label_or_annotation(rings["metadata"], "ring-controller.atlas");
  if (rings && ring && !same_word(word_in(theirs), ring.word())) {
    draft.warnings.add(theirs ? theirs : rings,
                       fmt::format("the ConfigMap {} should have the job's label ring-controller.atlas: {}",
                                   name, ring.word()));
  }
  if (is_mounted)
    draft.warnings.add(fmt::format("hccl.json is at $RANK_TABLE_FILE, not in {}", usual_table_folder));
  if (!rings && !is_mounted) draft.warnings.no_effect(ring.key());
  return rings || is_mounted;
}

void read_rank_table(JobDraft& draft) {
  const Field wish = draft.setting("npuward.io/rank-table");
  draft.spec.batch.rank_table = wish ? wish.as(parse_switch) : expects_rank_table(draft);
  if (!draft.spec.batch.rank_table) return;
  // The mount that such a value points into does not exist here.
  for (Role& role : draft.spec.roles) {
    std::erase_if(role.variables, [](const Variable& variable) {
      return variable.name == "RANK_TABLE_FILE" && variable.value.starts_with(usual_table_folder);
    });
  }
}

}  // namespace

void read_deadline(JobDraft& draft, const Field& seconds) {
  if (!seconds) return;
  std::optional<Duration>& deadline = draft.spec.batch.deadline;
  deadline = std::min(seconds.duration(1s), deadline.value_or(Duration::max()));
}

void read_queue(JobDraft& draft, const Field& queue) {
  const std::string name = in_lower_case(word_in(queue));
  if (name.empty()) return;
  if (const auto valid = check_name(name); !valid) queue.reject(valid.error());
  draft.spec.batch.queue = name;
}

void read_priority_class(JobDraft& draft, const Field& name) {
  if (word_in(name).empty()) return;
  if (const Field value = draft.neighbour("PriorityClass", name.word())["value"]) {
    draft.spec.batch.priority = value.integer(INT_MIN, INT_MAX);
    draft.used_neighbours.push_back(name.word());
  } else {
    draft.warnings.add(name, fmt::format("{} has no effect without its PriorityClass in this file; "
                                         "or give npuward.io/priority a number",
                                         name.key()));
  }
}

void read_min_available(JobDraft& draft, const Field& count) {
  if (!count) return;
  const int wanted = count.integer(0, INT_MAX);
  const int replicas = replica_count(draft.spec);
  if (wanted < replicas) draft.spec.batch.min_available = wanted;
  if (wanted > replicas) {
    draft.warnings.add(
        count, fmt::format("minAvailable is {}, but the job has {} replicas; it starts with those", wanted,
                           replicas));
  }
}

void read_batch_options(JobDraft& draft) {
  BatchOptions& batch = draft.spec.batch;
  for (const JobDraft::Pod& pod : draft.pods) {
    read_deadline(draft, pod.spec["activeDeadlineSeconds"]);
    read_priority_class(draft, pod.spec["priorityClassName"]);
    if (const Field priority = pod.spec["priority"]) batch.priority = priority.integer(INT_MIN, INT_MAX);
  }
  for (const Field& priority : {draft.job["spec"]["priority"], draft.setting("npuward.io/priority")}) {
    if (priority) batch.priority = priority.integer(INT_MIN, INT_MAX);
  }
  read_queue(draft, draft.setting("scheduling.volcano.sh/queue-name"));
  batch.inputs = read_paths(draft.setting("npuward.io/inputs"));
  const Field outputs = draft.setting("npuward.io/outputs");
  batch.outputs = read_paths(outputs);
  for (const auto& [name, path] : batch.outputs) {
    if (batch.inputs.contains(name)) outputs.reject(in_quotes(name) + " is an input too; rename one of them");
  }
  batch.log_prefix = word_in(draft.setting("npuward.io/log-prefix"));
  if (const Field shim = draft.setting("npuward.io/torchrun-shim"))
    batch.torchrun_shim = shim.as(parse_switch);
  if (const Field id = draft.setting("jobID")) {
    const Field app = draft.setting("app");
    if (app) batch.identity = {{"MINDX_TASK_ID", id.word()}, {"APP_TYPE", app.word()}};
    if (!app) draft.warnings.add(id, "jobID has no effect without the label app");
  }
  read_rank_table(draft);
}

}  // namespace npuward
