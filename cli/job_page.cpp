#include "cli/job_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/report.h"

namespace npuward {
namespace {

constexpr int indent = section_indent;

// "0-3,6"
std::string as_ranges(const std::vector<int>& numbers) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::to_string(fmt::join(ranges, ","));
}

void say_what_is_hidden(Page& page, std::size_t hidden, std::string_view flag) {
  if (hidden > 0) page.paragraph(fmt::format("({} more: {} -1 shows all)", hidden, flag), indent);
}

void add_pods(Page& page, const char* title, const std::vector<PodView>& pods, std::size_t in_all) {
  if (pods.empty()) return;
  std::vector<Row> rows;
  for (const PodView& pod : pods) {
    std::vector<int> chips;
    std::vector<int> ranks;
    for (const LogicId chip : pod.chips) chips.push_back(static_cast<int>(chip));
    for (const RankView& rank : pod.ranks) ranks.push_back(rank.rank);
    rows.push_back({pod.index, pod.role, pod.node, as_ranges(chips), as_ranges(ranks), pod.instance});
  }
  page.heading(title);
  page.table({"REPLICA", "ROLE", "NODE", "CHIPS", "RANKS", "INSTANCE"}, std::move(rows), indent);
  say_what_is_hidden(page, in_all - pods.size(), "--pod-limit");
}

void add_networks(Page& page, const std::string& rendezvous, const std::vector<PodView>& pods) {
  if (rendezvous.empty()) return;
  std::vector<Row> rows{{"Rendezvous", rendezvous}};
  std::set<std::string> nodes;
  for (const PodView& pod : pods) {
    if (nodes.insert(pod.node).second) rows.push_back({pod.node, pod.address});
  }
  page.heading("Networks");
  page.fields(std::move(rows), indent);
}

void add_stops(Page& page, const std::vector<RankStop>& stops) {
  if (stops.empty()) return;
  std::vector<Row> rows;
  for (const RankStop& stop : stops) {
    const Cell outcome(name_of(stop.outcome),
                       stop.outcome == SaveOutcome::saved ? Tone::good : Tone::caution);
    rows.push_back(
        {stop.rank, stop.node, stop.pid, outcome, format_duration(stop.signal_to_exit), stop.exit});
  }
  page.blank_line();
  page.table({"RANK", "NODE", "PID", "OUTCOME", "SIGNAL TO EXIT", "EXIT"}, std::move(rows), indent);
}

Cell reason_cell(const JobEvent& event) {
  return {event.reason, event.kind == EventKind::warning ? Tone::caution : Tone::plain};
}

void add_job_events(Page& page, const std::vector<JobEvent>& events, std::size_t in_all) {
  if (events.empty()) return;
  std::vector<Row> rows;
  rows.reserve(events.size());
  for (const JobEvent& event : events)
    rows.push_back({clock_time(event.time), reason_cell(event), event.message});
  page.heading("Events");
  say_what_is_hidden(page, in_all - events.size(), "--event-limit");
  page.table({"TIME", "REASON", "MESSAGE"}, std::move(rows), indent);
}

std::string describe_stages(const std::vector<Stage>& stages) {
  std::vector<std::string> parts;
  Duration total{};
  for (const Stage& stage : stages) {
    parts.push_back(stage.name + ' ' + format_duration(stage.seconds));
    total += stage.seconds;
  }
  return fmt::format("{}{}", fmt::join(parts, ", "),
                     parts.size() > 1 ? " (" + format_duration(total) + " in all)" : "");
}

void add_general(Page& page, const JobDetail& job) {
  const JobSummary& summary = job.summary;
  page.fields({{"Name", summary.name},
               {"Project", summary.project},
               {"Kind", fmt::format("{} ({})", name_of(summary.kind), name_of(job.framework))},
               {"Owner", summary.owner},
               {"UUID", summary.uuid},
               {"State", state_cell(summary.state)},
               {"Reason", summary.reason},
               {"Replicas", summary.replicas},
               {"NPUs", summary.npus},
               {"Generation", summary.generation},
               {"Step", summary.step},
               {"Recoveries", summary.recoveries},
               {"Retries used", fmt::format("{} of {}", summary.retries_used, job.policy.fault_retry_times)},
               {"Submitted", date_and_age(summary.submitted)},
               {"Started", summary.started ? date_and_age(*summary.started) : ""},
               {"Ran for",
                summary.started ? whole_seconds(summary.ended.value_or(wall_time()) - *summary.started) : ""},
               {"Ended", summary.ended ? date_and_age(*summary.ended) : ""}});
  add_policy(page, job.policy);
}

}  // namespace

void add_incident(Page& page, const Incident& incident) {
  Tone tone = incident.outcome == IncidentOutcome::recovered ? Tone::good : Tone::caution;
  if (incident.outcome == IncidentOutcome::failed) tone = Tone::bad;
  page.heading(
      fmt::format("Incident {}{}: {}", incident.number, incident.drill ? " (drill)" : "", incident.cause));
  page.fields({{"Opened", date_and_age(incident.opened)},
               {"Node", incident.node},
               {"Rank", incident.rank},
               {"Rule", incident.rule},
               {"Actor", incident.actor},
               {"Strategy", incident.strategy},
               {"Outcome", {name_of(incident.outcome), tone}},
               {"Cost", incident.charged ? "one of fault-retry-times" : ""},
               {"State from", incident.state_source},
               {"Steps lost", incident.steps_lost},
               {"Stages", describe_stages(incident.stages)}},
              indent);
  add_stops(page, incident.stops);
  if (incident.evidence.empty()) return;
  page.blank_line();
  page.paragraph("Evidence:", indent);
  page.paragraph(incident.evidence, 2 * indent);
}

JobDetail cut_down(JobDetail job, const JobSections& sections) {
  const int pods = sections.pods ? sections.pod_limit : 0;
  for (std::vector<PodView>* list : {&job.pods, &job.standbys, &job.former_pods}) {
    if (pods >= 0 && std::ssize(*list) > pods) list->resize(pods);
  }
  const int events = sections.events ? sections.event_limit : 0;
  if (events >= 0 && std::ssize(job.events) > events)
    job.events.erase(job.events.begin(), job.events.end() - events);
  if (!sections.incidents) job.incidents.clear();
  return job;
}

void add_job(Page& page, const JobDetail& job, const JobSections& sections) {
  const JobDetail shown = cut_down(job, sections);
  if (sections.general) add_general(page, job);
  if (sections.compute) add_compute(page, job.roles, job.topology, job.batch);
  if (sections.containers) add_containers(page, job.roles, job.batch);
  add_pods(page, "Pods", shown.pods, job.pods.size());
  add_pods(page, "Standbys", shown.standbys, job.standbys.size());
  if (sections.networks)
    add_networks(page, job.rendezvous, cut_down(job, {.pod_limit = sections.pod_limit}).pods);
  for (const Incident& incident : shown.incidents) add_incident(page, incident);
  add_job_events(page, shown.events, job.events.size());
}

void add_job_list(Page& page, const std::vector<JobSummary>& jobs, int inset) {
  if (jobs.empty()) return page.paragraph("No jobs.", inset);
  std::vector<Row> rows;
  rows.reserve(jobs.size());
  for (const JobSummary& job : jobs) {
    rows.push_back({job.name, job.project, job.owner, state_cell(job.state), job.replicas, job.npus, job.step,
                    job.recoveries, age_of(job.submitted), job.reason});
  }
  page.table({"NAME", "PROJECT", "OWNER", "STATE", "REPLICAS", "NPUS", "STEP", "RECOVERIES", "AGE", "REASON"},
             std::move(rows), inset);
}

Row event_row(const ClusterEvent& event) {
  return {clock_time(event.event.time), event.job.empty() ? event.node : event.project + '/' + event.job,
          reason_cell(event.event), event.event.message};
}

void add_event_table(Page& page, const std::vector<ClusterEvent>& events, int inset) {
  std::vector<Row> rows(events.size());
  std::ranges::transform(events, rows.begin(), event_row);
  page.table({"TIME", "SUBJECT", "REASON", "MESSAGE"}, std::move(rows), inset);
}

void add_cluster_events(Page& page, const std::vector<ClusterEvent>& events) {
  if (events.empty()) return;
  page.heading("Events");
  add_event_table(page, events, indent);
}

}  // namespace npuward
