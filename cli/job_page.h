#pragma once

#include "cli/terminal.h"
#include "recovery/api.h"

namespace npuward {

constexpr int section_indent = 2;

// What `describe job` shows. A negative limit is none.
struct JobSections {
  bool general = true;
  bool compute = true;
  bool pods = true;
  bool networks = true;
  bool containers = false;
  bool incidents = true;
  bool events = true;
  int pod_limit = 10;
  int event_limit = 50;
};

void add_policy(Page& page, const JobPolicy& policy);
void add_compute(Page& page, const std::vector<Role>& roles, const Topology& topology,
                 const BatchOptions& batch);
void add_containers(Page& page, const std::vector<Role>& roles, const BatchOptions& batch);
void add_incident(Page& page, const Incident& incident);
void add_job(Page& page, const JobDetail& job, const JobSections& sections = {});
// Leaves the first pods and the newest events, of the sections that are on.
JobDetail cut_down(JobDetail job, const JobSections& sections);

void add_job_list(Page& page, const std::vector<JobSummary>& jobs, int inset = 0);
// Its time, subject, reason and message.
Row event_row(const ClusterEvent& event);
void add_event_table(Page& page, const std::vector<ClusterEvent>& events, int inset = 0);
// Under a heading, unless there are none.
void add_cluster_events(Page& page, const std::vector<ClusterEvent>& events);

}  // namespace npuward
