#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <thread>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace npuward {
namespace {

constexpr Duration poll_interval = 200ms;
constexpr std::size_t longest_held_line = 1U << 16U;

struct Options : JobOptions {
  std::optional<int> replica;
  std::optional<int> rank;
  bool follow = false;
};

// Oldest first. A rank may have run in any of them, and the others have an empty log for it.
std::vector<PodView> select_pods(const JobDetail& job, const Options& options) {
  std::vector<PodView> pods = job.former_pods;
  pods.insert(pods.end(), job.pods.begin(), job.pods.end());
  if (options.replica) std::erase_if(pods, [&](const PodView& pod) { return pod.index != *options.replica; });
  return pods;
}

// Copies instances' logs to standard output, each from where it last left off.
class LogCopier {
 public:
  LogCopier(Cluster& cluster, JobName job, std::optional<int> rank)
      : cluster_(cluster), job_(std::move(job)), rank_(rank) {}

  // Until `is_last`, an unfinished line is held back, so that replicas' lines are not spliced.
  void catch_up(const PodView& pod, bool with_heading, bool is_last) {
    Source& source = sources_[pod.instance];
    while (true) {
      const auto chunk = cluster_.try_ask(
          ReadLog{.job = job_, .instance = pod.instance, .rank = rank_, .offset = source.offset});
      if (!chunk && !source.failed)
        print_warnings({fmt::format("no log of {}: {}", describe(pod), chunk.error())});
      source.failed = !chunk;
      if (!chunk || chunk->bytes.empty()) break;
      source.offset += std::ssize(chunk->bytes);
      source.held += chunk->bytes;
      const bool is_too_long = source.held.size() > longest_held_line;
      const std::size_t whole_lines = source.held.find_last_of("\r\n") + 1;
      print(pod, with_heading, whole_lines == 0 && is_too_long ? source.held.size() : whole_lines);
    }
    if (is_last) print(pod, with_heading, source.held.size());
  }

  [[nodiscard]] bool printed_any() const { return !last_instance_.empty(); }
  [[nodiscard]] bool missed_any() const {
    return std::ranges::any_of(sources_, [](const auto& entry) { return entry.second.failed; });
  }

 private:
  struct Source {
    std::int64_t offset = 0;
    std::string held;
    bool failed = false;
  };

  static std::string describe(const PodView& pod) {
    return fmt::format("replica {} on {} ({})", pod.index, pod.node, pod.instance);
  }

  void print(const PodView& pod, bool with_heading, std::size_t length) {
    if (length == 0) return;
    std::string& held = sources_[pod.instance].held;
    std::string text;
    if (last_instance_ != pod.instance) {
      if (line_is_open_) text = "\n";
      if (with_heading) text += fmt::format("==> {} <==\n", describe(pod));
    }
    text.append(held, 0, length);
    held.erase(0, length);
    last_instance_ = pod.instance;
    line_is_open_ = !text.ends_with('\n');
    print_text(is_terminal_ ? without_controls(text, "\n\r\t") : text);
  }

  Cluster& cluster_;
  JobName job_;
  std::optional<int> rank_;
  std::map<std::string, Source> sources_;
  std::string last_instance_;
  bool line_is_open_ = false;
  bool is_terminal_ = ::isatty(STDOUT_FILENO) != 0;
};

int show_logs(const Options& options) {
  Cluster cluster(options);
  const JobName name = cluster.find_job(options.name);
  if (options.follow) cluster.outlast_restarts();
  LogCopier copier(cluster, name, options.rank);
  for (;; std::this_thread::sleep_for(poll_interval)) {
    // The state is read before the logs, so that a job that has ended has nothing more to say.
    const JobDetail job = cluster.ask(GetJob{.job = name, .history = false});
    if (options.replica >= job.summary.replicas) {
      throw CommandError{exit_usage,
                         fmt::format("the replicas of {} are 0 to {}", name.name, job.summary.replicas - 1)};
    }
    const bool is_last = !options.follow || has_ended(job.summary.state);
    const std::vector<PodView> pods = select_pods(job, options);
    for (const PodView& pod : pods) copier.catch_up(pod, pods.size() > 1 && !options.rank, is_last);
    if (!is_last) continue;
    if (job.pods.empty() && job.former_pods.empty()) {
      print_warnings({fmt::format("{} has not started; it is {}", name.name, name_of(job.summary.state))});
    } else if (options.rank && !copier.printed_any() && !copier.missed_any()) {
      print_warnings({fmt::format(
          "there is no output of rank {}; only ranks started by `npuward run` have logs of their own",
          *options.rank)});
    }
    return copier.missed_any() ? exit_failure : 0;
  }
}

}  // namespace

void add_logs(Command& root) {
  Command& command = root.subcommand("logs", "Print what a job has printed, on every node where it has run");
  Options& options = command.runs(show_logs);
  command.option("--replica", "N", "Only this replica", into(options.replica, 0, most_replicas));
  command.option("--rank", "R", "Only this rank, of those that `npuward run` started",
                 into(options.rank, 0, INT_MAX));
  command.toggle("-f,--follow", "Go on until the job ends", options.follow);
  add_job_flags(command, options);
}

}  // namespace npuward
