#include "config/job_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr std::size_t most_warnings = 100;
constexpr auto job_kinds = std::to_array<std::string_view>({"AscendJob", "Job", "Deployment"});

void add_once(std::vector<std::string>& list, const std::string& text) {
  if (list.size() > most_warnings || std::ranges::find(list, text) != list.end()) return;
  list.push_back(list.size() < most_warnings ? text : "and more");
}

// The documents, with the items of any list in its place.
void collect_objects(const std::vector<Field>& documents, std::vector<Field>& objects) {
  for (const Field& document : documents) {
    if (document.is_list()) {
      collect_objects(document.items(), objects);
    } else if (!document.is_mapping()) {
      document.reject("expected a Kubernetes object, such as one with \"kind: AscendJob\"");
    } else if (same_word(document["kind"].text(), "List")) {
      collect_objects(document["items"].items(), objects);
    } else {
      objects.push_back(document);
    }
  }
}

Field find_job(const std::vector<Field>& documents, JobWarnings& warnings) {
  std::vector<Field> objects;
  collect_objects(documents, objects);
  std::vector<Field> jobs;
  for (const Field& object : objects) {
    const std::string kind = object["kind"].word();
    if (parse_word(kind, job_kinds)) {
      jobs.push_back(object);
    } else {
      const Field name = object["metadata"]["name"];
      warnings.no_effect(name ? kind + ' ' + name.word() : kind);
    }
  }
  if (jobs.size() > 1) jobs[1].reject("this is a second job; give each its own file");
  if (jobs.empty()) {
    const Field last = objects.empty() ? documents.back() : objects.back()["kind"];
    last.reject("the file has no AscendJob" + (objects.empty() ? "" : suggestion(last.text(), job_kinds)));
  }
  if (const Field kind = jobs.front()["kind"]; !same_word(kind.text(), "AscendJob")) {
    kind.reject(fmt::format("{} is not supported yet; write the job as an AscendJob",
                            same_word(kind.text(), "Job") ? "a Volcano or Kubernetes Job" : "a Deployment"));
  }
  return jobs.front();
}

std::string read_name(const Field& field) {
  if (const auto valid = check_name(field.word()); !valid) field.reject(valid.error());
  return field.word();
}

JobFile read_job(const std::vector<Field>& documents) {
  JobWarnings warnings;
  const Field job = find_job(documents, warnings);
  job["apiVersion"].dismiss();
  const std::string name = read_name(job["metadata"]["name"]);
  JobFile file{.spec = read_ascend_job(job, warnings)};
  file.spec.name = name;
  if (const Field project = job["metadata"]["namespace"]) {
    file.spec.project = read_name(project);
    file.names_project = true;
  }
  if (const auto checked = check_job(file.spec); !checked) job.reject(checked.error());

  for (const auto& [field, hint] : job.unread()) {
    if (hint.empty()) {
      warnings.no_effect(field.key());
    } else {
      warnings.add(fmt::format("line {}: {} has no effect{}", field.line(), in_quotes(field.key()), hint));
    }
  }
  file.warnings = warnings.sentences();
  return file;
}

}  // namespace

void JobWarnings::add(const std::string& sentence) { add_once(sentences_, sentence); }
void JobWarnings::no_effect(const std::string& name) { add_once(without_effect_, name); }

std::vector<std::string> JobWarnings::sentences() const {
  std::vector<std::string> all = sentences_;
  if (!without_effect_.empty())
    all.push_back(fmt::format("these have no effect: {}", fmt::join(without_effect_, ", ")));
  return all;
}

Result<JobFile> load_job_file(const std::filesystem::path& file) {
  JobFile job;
  return read_yaml_file(file, [&](const auto& documents) { job = read_job(documents); }).map([&] {
    return job;
  });
}

Result<JobFile> parse_job_file(std::string_view bytes, const std::string& file_name) {
  JobFile job;
  return read_yaml(bytes, file_name, [&](const auto& documents) { job = read_job(documents); }).map([&] {
    return job;
  });
}

}  // namespace npuward
