#pragma once

// What commands report, for scripts (JSON or YAML) or for people.

#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/terminal.h"
#include "cli/verbosity.h"
#include "recovery/api.h"

namespace npuward {

enum class Format { table, json, yaml };
NPUWARD_NAMES(Format, "table", "json", "yaml")

void add_format_flag(Command& command, Format& format);

struct Validation {
  std::string name;
  std::string project;
  Framework framework = Framework::pytorch;
  int replicas = 0;
  int npus = 0;
  SubHealthyStrategy sub_healthy_strategy = SubHealthyStrategy::ignore;
  std::vector<Rung> recover_strategy;
  FaultScheduling fault_scheduling = FaultScheduling::off;
  int fault_retry_times = 0;
  std::vector<Role> roles;
  JobPolicy policy;
  std::vector<std::string> warnings;
  JobKind kind = JobKind::ascend_job;
  Topology topology;
  BatchOptions batch;
  NPUWARD_RECORD(Validation, name, project, framework, replicas, npus, sub_healthy_strategy, recover_strategy,
                 fault_scheduling, fault_retry_times, roles, policy, warnings, kind, topology, batch)
};

struct Submission {
  std::string name;
  std::string project;
  std::vector<std::string> warnings;
  NPUWARD_RECORD(Submission, name, project, warnings)
};

struct NodeDescription {
  NodeView node;
  std::vector<ClusterEvent> events;
  NPUWARD_RECORD(NodeDescription, node, events)
};

struct ProjectDescription {
  ProjectView project;
  std::vector<JobSummary> jobs;
  std::vector<ClusterEvent> events;
  NPUWARD_RECORD(ProjectDescription, project, jobs, events)
};

// Defined, for the types that commands report, in report_data.cpp: the one file here with config/json.h.
template <class Data>
std::string as_data(Format format, const Data& data);

// `fill` writes the table form on a Page.
template <class Data, class Fill>
void report(Format format, const Data& data, Fill fill) {
  if (format != Format::table) return print_text(as_data(format, data));
  Page page;
  fill(page, data);
  print_text(page.text());
}

// Under --quiet, the table form is the names alone.
template <class View, class Fill>
void report_list(Format format, const std::vector<View>& views, Fill fill) {
  report(format, views, [&](Page& page, const std::vector<View>&) {
    if (!is_quiet()) return fill(page, views);
    for (const View& view : views) page.paragraph(view.name);
  });
}

void report_done(Format format, const Done& done);

Cell state_cell(JobState state);
Cell state_cell(NodeState state);
Time wall_time();
// "3m 20s"
std::string whole_seconds(Duration duration);
std::string age_of(Time time);
std::string date_and_age(Time time);
// "01-31 09:15:00.250"
std::string clock_time(Time time);
// "a=1, b=2"
std::string as_pairs(const std::map<std::string, std::string>& pairs);
// Quoted if a shell would need it so.
std::string shell_word(const std::string& text);

}  // namespace npuward
