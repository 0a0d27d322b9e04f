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
  void add(const Field& about, const std::string& sentence);
  void no_effect(const std::string& name);
  // Names a field that says anything but what npuward does anyway.
  void accept_only(const Field& field, std::string_view usual);
  // Kubernetes would run the job as it is, and npuward cannot.
  void obstacle(const Field& about, const std::string& reason);

  [[nodiscard]] std::vector<std::string> sentences() const;
  [[nodiscard]] const std::vector<std::string>& obstacles() const { return obstacles_; }

 private:
  std::vector<std::string> said_;  // The sentences, without their lines.
  std::vector<std::string> sentences_;
  std::vector<std::string> without_effect_;
  std::vector<std::string> obstacles_;
};

// One job in the course of being read.
struct JobDraft {
  // A role's template, and the places in it that later checks point to.
  struct Pod {
    Field metadata;
    Field spec;
    Field container;
  };

  Field job;
  std::vector<Field> neighbours;             // The file's other objects.
  std::vector<std::string> used_neighbours;  // By name.
  JobSpec spec;
  std::vector<Pod> pods;  // One for each of spec.roles.
  JobWarnings warnings;

  // A label or an annotation (people mix the two up) of the job, else of a pod. An empty one counts as
  // absent.
  Field setting(std::string_view key);
  // Vacant when the file has none.
  [[nodiscard]] Field neighbour(std::string_view kind, std::string_view name) const;
};

inline Field vacant_field() { return {nullptr, "", 0}; }
// Without outer spaces, and empty for a vacant field.
std::string word_in(const Field& field);
Field label_or_annotation(const Field& metadata, std::string_view key);

// Adds the role that `pod_template` describes, and gives it back for the frame to finish.
Role& add_role(JobDraft& draft, const std::string& name, int replicas, const Field& pod_template,
               bool leads = false);
std::vector<Variable> read_variables(JobDraft& draft, const Field& container, const Field& pod_metadata);
std::vector<Mount> read_mounts(const JobDraft::Pod& pod, JobWarnings& warnings);
void read_affinity(JobDraft& draft, const Field& pod_spec, Role& role);
// Whole chips, under any of the names that device plugins give them.
bool is_npu_resource(std::string_view name);

// Fields that each kind of job keeps in a place of its own.
void read_deadline(JobDraft& draft, const Field& seconds);
void read_queue(JobDraft& draft, const Field& queue);
void read_priority_class(JobDraft& draft, const Field& name);
void read_min_available(JobDraft& draft, const Field& count);  // After the roles.

void read_volcano_plugins(JobDraft& draft, const Field& plugins);  // After the roles.

// The frames. Each adds the roles.
void read_ascend_job(JobDraft& draft);
void read_volcano_job(JobDraft& draft);
void read_kubernetes_job(JobDraft& draft);
void read_deployment(JobDraft& draft);

// What all kinds share, after the frame.
void read_policy_labels(JobDraft& draft);
void read_policy(const std::function<Field(std::string_view)>& setting, JobPolicy& policy,
                 JobWarnings& warnings);
void read_topology(JobDraft& draft);
void read_batch_options(JobDraft& draft);
void advise_on_recovery(JobDraft& draft);
void advise_on_variables(JobDraft& draft);

}  // namespace npuward
