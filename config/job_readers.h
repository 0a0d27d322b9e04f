#pragma once

// The parts of the job file reader. A kind of job has its own frame around the same labels and pod template.

#include <string>
#include <vector>

#include "config/job_spec.h"
#include "config/yaml_file.h"

namespace npuward {

// What a file asks for and does not get, each said once. Keys that no reader asked for are added at the end.
class JobWarnings {
 public:
  void add(const std::string& sentence);
  void no_effect(const std::string& name);
  [[nodiscard]] std::vector<std::string> sentences() const;

 private:
  std::vector<std::string> sentences_;
  std::vector<std::string> without_effect_;
};

// A label or an annotation: people mix the two up. An empty one counts as absent.
Field job_setting(const Field& metadata, std::string_view key);
JobPolicy read_policy_labels(const Field& metadata, JobWarnings& warnings);

struct PodTemplate {
  Role role;  // Without its name and replicas.
  Duration grace_period = JobPolicy{}.grace_period;
};
PodTemplate read_pod_template(const Field& pod_template, JobWarnings& warnings);

// Everything but the name and project.
JobSpec read_ascend_job(const Field& job, JobWarnings& warnings);

}  // namespace npuward
