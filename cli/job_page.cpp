#include "cli/job_page.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "cli/report.h"

namespace npuward {
namespace {

constexpr int indent = 2;

std::string text_of(std::optional<Duration> duration) { return duration ? format_duration(*duration) : ""; }
std::string unless_zero(int number) { return number == 0 ? "" : std::to_string(number); }

std::tm local_time(Time time) { return fmt::localtime(time.time_since_epoch() / 1s); }

std::string date_and_age(Time time) {
  return fmt::format("{:%F %T} ({} ago)", local_time(time), age_of(time));
}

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

void add_pods(Page& page, const char* title, const std::vector<PodView>& pods) {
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

void add_events(Page& page, const std::vector<JobEvent>& events) {
  if (events.empty()) return;
  std::vector<Row> rows;
  for (const JobEvent& event : events) {
    const auto milliseconds = event.time.time_since_epoch() % 1s / 1ms;
    rows.push_back({fmt::format("{:%m-%d %T}.{:03}", local_time(event.time), milliseconds),
                    {event.reason, event.kind == EventKind::warning ? Tone::caution : Tone::plain},
                    event.message});
  }
  page.heading("Events");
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

}  // namespace

void add_policy(Page& page, const JobPolicy& policy) {
  page.heading("Policy");
  page.fields({{"fault-scheduling", name_of(policy.fault_scheduling)},
               {"subHealthyStrategy", name_of(policy.sub_healthy_strategy)},
               {"recover-strategy", fmt::to_string(fmt::join(names_in(policy.recover_strategy), ", "))},
               {"process-recover-enable", name_of(policy.process_recovery)},
               {"pod-rescheduling", policy.pod_rescheduling ? "on" : "off"},
               {"fault-retry-times", policy.fault_retry_times},
               {"backoffLimit", unless_zero(policy.backoff_limit)},
               {"grace period", format_duration(policy.grace_period)},
               {"successPolicy", policy.all_workers_must_succeed ? "AllWorkers" : ""},
               {"standby-replicas", unless_zero(policy.standby_replicas)},
               {"hang-timeout", text_of(policy.hang_timeout)},
               {"log-timeout", text_of(policy.log_timeout)},
               {"straggler-is-sub-healthy", policy.straggler_is_sub_healthy ? "on" : ""}},
              indent);
}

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

void add_job(Page& page, const JobDetail& job) {
  const JobSummary& summary = job.summary;
  page.fields({{"Name", summary.name},
               {"Project", summary.project},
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
               {"Ended", summary.ended ? date_and_age(*summary.ended) : ""}});
  add_policy(page, job.policy);
  add_pods(page, "Pods", job.pods);
  add_pods(page, "Standbys", job.standbys);
  for (const Incident& incident : job.incidents) add_incident(page, incident);
  add_events(page, job.events);
}

}  // namespace npuward
