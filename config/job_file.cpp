#include "config/job_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

// The documents, with the items of any list in its place.
void collect_objects(const std::vector<Field>& documents, std::vector<Field>& objects) {
  for (const Field& document : documents) {
    if (document.is_list()) {
      collect_objects(document.items(), objects);
    } else if (!document.is_mapping()) {
      document.reject("expected a Kubernetes object, such as one with \"kind: AscendJob\"");
    } else if (in_lower_case(document["kind"].word()).ends_with("list")) {
      collect_objects(document["items"].items(), objects);
    } else {
      objects.push_back(document);
    }
  }
}

Result<JobKind> kind_of(const Field& object) { return parse_name<JobKind>(object["kind"].text()); }

JobDraft find_job(const std::vector<Field>& documents) {
  std::vector<Field> objects;
  collect_objects(documents, objects);
  // Beside a job, a Deployment is a helper such as TensorBoard.
  const bool has_job = std::ranges::any_of(objects, [](const Field& object) {
    return kind_of(object).value_or(JobKind::deployment) != JobKind::deployment;
  });
  JobDraft draft{.job = vacant_field()};
  for (const Field& object : objects) {
    const auto kind = kind_of(object);
    if (!kind || (has_job && kind == JobKind::deployment)) {
      draft.neighbours.push_back(object);
    } else if (draft.job) {
      object.reject("this is a second job; give each its own file");
    } else {
      draft.job = object;
      draft.spec.kind = *kind;
    }
  }
  if (!draft.job) {
    const Field last = objects.empty() ? documents.back() : objects.back()["kind"];
    last.reject("the file has no AscendJob, Job or Deployment" +
                (objects.empty() ? "" : suggestion(last.text(), names_of(JobKind{}))));
  }
  return draft;
}

std::string read_name(const Field& field, const std::string& name) {
  if (const auto valid = check_name(name); !valid) field.reject(valid.error());
  return name;
}

std::string read_job_name(const Field& metadata) {
  const Field stem = metadata["name"] ? vacant_field() : metadata["generateName"];
  if (!stem) return read_name(metadata["name"], metadata["name"].word());
  const std::string typed = stem.word();
  return read_name(stem, typed.substr(0, typed.find_last_not_of('-') + 1));
}

// Three interfaces call their kind Job, so the body tells them apart.
void read_frame(JobDraft& draft) {
  const Field body = draft.job["spec"];
  if (draft.spec.kind == JobKind::volcano_job && body["replicaSpecs"]) draft.spec.kind = JobKind::ascend_job;
  if (draft.spec.kind == JobKind::ascend_job) return read_ascend_job(draft);
  if (draft.spec.kind == JobKind::deployment) return read_deployment(draft);
  return body["template"] ? read_kubernetes_job(draft) : read_volcano_job(draft);
}

void name_what_is_left(JobDraft& draft) {
  for (const Field& object : draft.neighbours) {
    const std::string kind = object["kind"].word();
    const std::string name = word_in(object["metadata"]["name"]);
    if (same_word(kind, "Secret")) {
      draft.warnings.add(object,
                         fmt::format("the Secret {0} is not stored; use `npuward secret set {0}`", name));
    } else if (std::ranges::find(draft.used_neighbours, name) == draft.used_neighbours.end()) {
      draft.warnings.no_effect(name.empty() ? kind : fmt::format("{} {}", kind, name));
    }
  }
  for (const auto& [field, hint] : draft.job.unread()) {
    if (hint.empty()) {
      draft.warnings.no_effect(field.key());
    } else {
      draft.warnings.add(field, fmt::format("{} has no effect{}", in_quotes(field.key()), hint));
    }
  }
}

// A missing command is an obstacle, which leaves the rest to be checked.
Result<> check_all_but_commands(JobSpec spec) {
  for (Role& role : spec.roles) {
    if (role.command.empty()) role.command = {"true"};
  }
  return check_job(spec);
}

JobFile read_job(const std::vector<Field>& documents, const std::string& file_name) {
  JobDraft draft = find_job(documents);
  draft.job["apiVersion"].dismiss();
  draft.spec.name = read_job_name(draft.job["metadata"]);
  const Field project = draft.job["metadata"]["namespace"];
  const bool names_project = !word_in(project).empty();
  if (names_project) draft.spec.project = read_name(project, project.word());
  read_frame(draft);
  read_policy_labels(draft);
  read_batch_options(draft);
  if (const auto checked = check_all_but_commands(draft.spec); !checked) draft.job.reject(checked.error());
  read_topology(draft);
  advise_on_recovery(draft);
  advise_on_variables(draft);
  name_what_is_left(draft);
  const auto& obstacles = draft.warnings.obstacles();
  return {.spec = draft.spec,
          .names_project = names_project,
          .warnings = draft.warnings.sentences(),
          .obstacle = obstacles.empty() ? "" : file_name + ':' + obstacles.front()};
}

}  // namespace

Result<JobFile> load_job_file(const std::filesystem::path& file) {
  JobFile job;
  return read_yaml_file(file, [&](const auto& documents) { job = read_job(documents, file); }).map([&] {
    return job;
  });
}

Result<JobFile> parse_job_file(std::string_view bytes, const std::string& file_name) {
  JobFile job;
  const auto read = [&](const auto& documents) { job = read_job(documents, file_name); };
  return read_yaml(bytes, file_name, read).map([&] { return job; });
}

}  // namespace npuward
