#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <thread>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/job_page.h"
#include "cli/report.h"

namespace npuward {
namespace {

constexpr Duration poll_interval = 200ms;
// A follower cannot know how wide later rows will be.
constexpr std::array<std::size_t, 3> followed_widths{18, 24, 16};

struct Options : ClusterOptions {
  std::string job;
  std::string node;
  std::string reason;
  bool only_warnings = false;
  int limit = ListEvents{}.limit;
  bool follow = false;
  Format format = Format::table;
};

// Moves the question on past what it has seen.
std::vector<ClusterEvent> next_events(Cluster& cluster, ListEvents& question, const Options& options) {
  std::vector<ClusterEvent> events = cluster.ask(question).events;
  if (!events.empty()) question.after = events.back().id;
  std::erase_if(events, [&](const ClusterEvent& each) {
    return (options.only_warnings && each.event.kind != EventKind::warning) ||
           (!options.reason.empty() && !same_word(options.reason, each.event.reason));
  });
  return events;
}

void print_one_by_one(Format format, const std::vector<ClusterEvent>& events) {
  for (const ClusterEvent& event : events) {
    if (format == Format::yaml) print_text("---\n");
    report(format, event, [](Page& page, const ClusterEvent& shown) {
      Row row = event_row(shown);
      for (std::size_t column = 0; column < followed_widths.size(); ++column)
        row[column].text = fmt::format("{:<{}}", row[column].text, followed_widths.at(column));
      page.align({row});
    });
  }
}

int show_events(const Options& options) {
  Cluster cluster(options);
  const int limit = options.limit < 0 ? most_events : options.limit;
  const bool sifts = options.only_warnings || !options.reason.empty();
  ListEvents question{
      .project = options.project, .node = options.node, .limit = sifts ? most_events : std::max(limit, 1)};
  if (!options.node.empty()) cluster.find_node(options.node);
  if (!options.job.empty()) {
    question.project = cluster.find_job(options.job).project;
    question.job = options.job;
  }
  std::vector<ClusterEvent> events = next_events(cluster, question, options);
  if (std::ssize(events) > limit) events.erase(events.begin(), events.end() - limit);
  const bool is_headless = is_quiet() && options.format == Format::table;
  if (!options.follow && !is_headless) {
    report(options.format, events, [](Page& page, const std::vector<ClusterEvent>& shown) {
      if (shown.empty()) return page.paragraph("No events.");
      add_event_table(page, shown);
    });
    return 0;
  }
  print_one_by_one(options.format, events);
  cluster.outlast_restarts();
  question.limit = most_events;
  while (options.follow) {
    std::this_thread::sleep_for(poll_interval);
    print_one_by_one(options.format, next_events(cluster, question, options));
  }
  return 0;
}

}  // namespace

void add_events(Command& root) {
  Command& command = root.subcommand("events", "List what has happened to jobs and nodes, oldest first");
  Options& options = command.runs(show_events);
  command.option("--job", "JOB", "Only this job's", into(options.job));
  command.option("--node", "NODE", "Only this node's", into(options.node));
  command.option("--reason", "WORD", "Only those with this reason, such as Detected", into(options.reason));
  command.toggle("--warnings", "Only warnings", options.only_warnings);
  command.option("--limit", "N", "The newest to show (50); -1 for all", into(options.limit, -1, most_events));
  command.toggle("-f,--follow", "Go on until interrupted", options.follow);
  add_format_flag(command, options.format);
  add_cluster_flags(command, options);
}

}  // namespace npuward
