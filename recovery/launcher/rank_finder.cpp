#include "recovery/launcher/rank_finder.h"

#include <algorithm>
#include <charconv>
#include <map>

namespace npuward::launcher {
namespace {

constexpr auto shells =
    std::to_array<std::string_view>({"bash", "sh", "dash", "zsh", "ksh", "ash", "busybox"});
constexpr auto utilities = std::to_array<std::string_view>(
    {"tee",     "cat",     "grep",    "sed",     "awk",  "gawk",   "mawk",    "tail",  "head",
     "ts",      "sleep",   "time",    "env",     "sudo", "stdbuf", "timeout", "nohup", "xargs",
     "numactl", "taskset", "npu-smi", "npuward", "uv",   "make",   "flock"});
// Programs, scripts and `-m` modules.
constexpr auto inner_launchers = std::to_array<std::string_view>(
    {"torchrun", "torch.distributed.run", "torch.distributed.launch", "deepspeed",
     "deepspeed.launcher.launch", "accelerate", "accelerate.commands.launch", "msrun", "mpirun", "mpiexec",
     "orterun", "horovodrun", "conda"});

bool is_among(std::string_view name, const auto& names) {
  return std::ranges::find(names, name) != names.end();
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_python(const ProcessInfo& process) { return process.program.starts_with("python"); }

// The script or module of a Python process.
std::string_view entry_point(const ProcessInfo& process) {
  for (std::size_t index = 1; index < process.arguments.size(); ++index) {
    const std::string& argument = process.arguments[index];
    if (argument == "-W" || argument == "-X") ++index;
    if (!argument.starts_with('-')) return argument;
  }
  return {};
}

std::optional<int> as_number(const std::string& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && *end == '\0' ? std::optional(number) : std::nullopt;
}

class Search {
 public:
  Search(const std::vector<ProcessInfo>& processes, const Environment& command) {
    const auto value = [&](const char* name) { return command.contains(name) ? command.at(name) : ""; };
    command_.rank = value("RANK");
    command_.local_rank = value("LOCAL_RANK");
    for (const ProcessInfo& process : processes) {
      if (!children_.contains(process.parent)) roots_.push_back(&process);
      if (children_.contains(process.parent)) children_[process.parent].push_back(&process);
      children_[process.pid];
    }
  }

  std::vector<Finding> run() {
    std::vector<std::pair<const ProcessInfo*, int>> pending;
    for (const ProcessInfo* root : roots_) pending.emplace_back(root, 0);
    for (std::size_t next = 0; next < pending.size(); ++next) {
      const auto [process, inner_launcher] = pending[next];
      if (const auto below = classify(*process, inner_launcher)) {
        for (const ProcessInfo* child : children_[process->pid]) pending.emplace_back(child, *below);
      }
    }
    std::vector<Finding> findings = best_candidates();
    findings.insert(findings.end(), launchers_.begin(), launchers_.end());
    return findings;
  }

 private:
  static bool has_other_rank(const ProcessInfo& process, const ProcessInfo& than) {
    return process.rank != than.rank || process.local_rank != than.local_rank;
  }

  static bool is_spawned_rank(const ProcessInfo& process) {
    return entry_point(process).find("import spawn_main") != std::string::npos &&
           process.name != "pt_data_worker";
  }

  bool starts_ranks(const ProcessInfo& process) {
    if (is_among(is_python(process) ? file_name(entry_point(process)) : process.program, inner_launchers))
      return true;
    // The parent of torch.multiprocessing.spawn would only die of SIGTERM, unless it has a handler.
    return std::ranges::any_of(children_[process.pid], [&](const ProcessInfo* child) {
      return has_other_rank(*child, process) || (is_spawned_rank(*child) && !process.handles_sigterm);
    });
  }

  // Gives the inner launcher of the process's children, or nothing if they cannot be ranks.
  std::optional<int> classify(const ProcessInfo& process, int inner_launcher) {
    const bool is_shell = is_among(process.program, shells);
    if (is_shell && process.handles_sigterm) trapping_shells_.push_back({.process = &process});
    if (is_shell || is_among(process.program, utilities)) return inner_launcher;
    if (entry_point(process).find("resource_tracker") != std::string::npos) return std::nullopt;
    if (starts_ranks(process)) {
      launchers_.push_back({.process = &process, .is_inner_launcher = true, .is_certain = true});
      return process.pid;
    }
    const bool has_own_rank = has_other_rank(process, command_);
    const Finding finding{.process = &process,
                          .is_certain = has_own_rank || inner_launcher != 0,
                          .inner_launcher = inner_launcher,
                          .rank = has_own_rank ? as_number(process.rank) : std::nullopt};
    // What a Python rank starts are its data loaders and helpers. Another program may be a wrapper.
    (is_python(process) ? pythons_ : others_).push_back(finding);
    return is_python(process) ? std::nullopt : std::optional(inner_launcher);
  }

  std::vector<Finding> best_candidates() {
    std::vector<Finding> ranks = pythons_;
    if (ranks.empty()) {
      std::ranges::copy_if(others_, std::back_inserter(ranks), [&](const Finding& finding) {
        return std::ranges::none_of(
            others_, [&](const Finding& other) { return other.process->pid == finding.process->parent; });
      });
    }
    if (ranks.empty() && launchers_.empty()) return trapping_shells_;

    const auto prefer = [&](auto is_better) {
      if (std::ranges::any_of(ranks, is_better)) std::erase_if(ranks, std::not_fn(is_better));
    };
    prefer(
        [](const Finding& finding) { return !finding.process->reads_pipe || finding.inner_launcher != 0; });
    std::map<std::string_view, int> copies;
    for (const Finding& finding : ranks) ++copies[entry_point(*finding.process)];
    for (Finding& finding : ranks) {
      finding.is_certain |= is_python(*finding.process) && copies[entry_point(*finding.process)] > 1;
    }
    prefer([](const Finding& finding) { return finding.is_certain; });
    return ranks;
  }

  ProcessInfo command_;
  std::vector<const ProcessInfo*> roots_;
  std::map<int, std::vector<const ProcessInfo*>> children_;
  std::vector<Finding> pythons_;
  std::vector<Finding> others_;
  std::vector<Finding> trapping_shells_;
  std::vector<Finding> launchers_;
};

}  // namespace

std::vector<Finding> find_ranks(const std::vector<ProcessInfo>& processes, const Environment& command) {
  return Search(processes, command).run();
}

}  // namespace npuward::launcher
