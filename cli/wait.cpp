#include <fmt/core.h>

#include <thread>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/job_page.h"
#include "cli/report.h"

namespace npuward {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Duration poll_interval = 100ms;

struct Options : JobOptions {
  std::optional<Duration> timeout;
  Format format = Format::table;
};

std::string describe_state(const JobSummary& job) {
  return fmt::format("{}{}{}", name_of(job.state), job.reason.empty() ? "" : ": ", job.reason);
}

int wait_for_job(const Options& options) {
  std::optional<Clock::time_point> deadline;
  if (options.timeout) deadline = Clock::now() + *options.timeout;
  Cluster cluster(options);
  cluster.outlast_restarts(deadline);
  const GetJob question{.job = cluster.find_job(options.name), .history = false};
  JobDetail job = cluster.ask(question);
  while (!has_ended(job.summary.state) && (!deadline || Clock::now() < *deadline)) {
    std::this_thread::sleep_for(poll_interval);
    job = cluster.ask(question);
  }
  report(options.format, job.summary, [&](Page& page, const JobSummary& summary) {
    if (is_quiet()) return;
    if (has_ended(summary.state)) page.paragraph(summary.name + " " + describe_state(summary));
    // An earlier incident that the job got over is not why it failed.
    if (!job.incidents.empty() && job.incidents.back().outcome == IncidentOutcome::failed)
      add_incident(page, job.incidents.back());
  });
  if (!has_ended(job.summary.state)) {
    throw CommandError{exit_timed_out,
                       fmt::format("timed out; {} is {}", options.name, describe_state(job.summary))};
  }
  return job.summary.state == JobState::succeeded ? 0 : exit_failure;
}

}  // namespace

void add_wait(Command& root) {
  Command& command = root.subcommand("wait", "Wait for a job to end; exit 0 if it succeeded");
  Options& options = command.runs(wait_for_job);
  command.option("--timeout", "SECONDS", "Give up after this long, with exit status 124",
                 into(options.timeout, parse_duration));
  add_format_flag(command, options.format);
  add_job_flags(command, options);
}

}  // namespace npuward
