#include "recovery/launcher/rank_finder.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

namespace npuward::launcher {
namespace {

constexpr auto shells =
    std::to_array<std::string_view>({"bash", "sh", "dash", "zsh", "ksh", "ash", "busybox"});
constexpr auto utilities = std::to_array<std::string_view>(
    {"tee",     "cat",     "grep",    "sed",     "awk",  "gawk",   "mawk",    "tail",   "head",
     "ts",      "sleep",   "time",    "env",     "sudo", "stdbuf", "timeout", "nohup",  "xargs",
     "numactl", "taskset", "npu-smi", "npuward", "uv",   "make",   "flock",   "setsid", "yes"});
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

bool is_known_helper(const ProcessInfo& process) {
  return process.name == "pt_data_worker" ||
         entry_point(process).find("resource_tracker") != std::string::npos;
}

bool is_about_to_hand_over(const ProcessInfo& process) {
  return process.program == "npuward" &&
         (entry_point(process) == "run" || file_name(process.arguments.front()) == "torchrun");
}

std::optional<int> as_number(const std::string& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && *end == '\0' ? std::optional(number) : std::nullopt;
}

using RankVariables = std::pair<std::string, std::string>;
RankVariables variables_of(const ProcessInfo& process) { return {process.rank, process.local_rank}; }

class Search {
 public:
  Search(const std::vector<ProcessInfo>& processes, const Environment& command) {
    const auto value = [&](const char* name) { return command.contains(name) ? command.at(name) : ""; };
    command_ = {value("RANK"), value("LOCAL_RANK")};
    for (const ProcessInfo& process : processes) {
      if (!children_.contains(process.parent)) roots_.push_back(&process);
      if (children_.contains(process.parent) && !is_known_helper(process))
        children_[process.parent].push_back(&process);
      children_[process.pid];
    }
    std::erase_if(roots_, [](const ProcessInfo* root) { return is_known_helper(*root); });
  }

  std::vector<Finding> run() {
    std::vector<std::pair<const ProcessInfo*, int>> pending;
    pending.reserve(roots_.size());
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
  bool starts_ranks(const ProcessInfo& process) {
    if (is_among(is_python(process) ? file_name(entry_point(process)) : process.program, inner_launchers))
      return true;
    // A rank that sets RANK for itself passes it to its helpers too, but the same to all.
    std::set<RankVariables> given;
    bool has_workers = false;
    for (const ProcessInfo* child : children_[process.pid]) {
      if (variables_of(*child) != variables_of(process)) given.insert(variables_of(*child));
      has_workers |= entry_point(*child).find("import spawn_main") != std::string::npos ||
                     (is_python(*child) && child->arguments == process.arguments && child->handles_sigterm);
    }
    // Where the parent would only die of SIGTERM, nothing is lost by trying its children.
    return given.size() > 1 || (!process.handles_sigterm && (has_workers || !given.empty()));
  }

  // Gives the inner launcher of the process's children, or nothing if they cannot be ranks.
  std::optional<int> classify(const ProcessInfo& process, int inner_launcher) {
    const bool is_shell = is_among(process.program, shells);
    if (is_shell && process.handles_sigterm) trapping_shells_.push_back({.process = &process});
    if (is_about_to_hand_over(process))
      launchers_.push_back({.process = &process, .is_inner_launcher = true, .is_certain = true});
    if (is_shell || is_among(process.program, utilities)) return inner_launcher;
    if (starts_ranks(process)) {
      launchers_.push_back({.process = &process, .is_inner_launcher = true, .is_certain = true});
      return process.pid;
    }
    // What a Python rank starts are its data loaders and helpers. Another program may be a wrapper.
    (is_python(process) ? pythons_ : others_)
        .push_back({.process = &process, .inner_launcher = inner_launcher});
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
    // A variable that the script exported to all of them singles none out.
    std::map<RankVariables, int> sharing;
    std::set<std::string_view> ranked_scripts;
    for (const Finding& finding : ranks) {
      if (variables_of(*finding.process) != command_) ranked_scripts.insert(entry_point(*finding.process));
    }
    // Rank 0's variables may be just the command's, so it is known by running what the others run.
    const auto is_ranked = [&](const Finding& finding) {
      return ranked_scripts.contains(entry_point(*finding.process));
    };
    for (const Finding& finding : ranks)
      sharing[variables_of(*finding.process)] += is_ranked(finding) ? 1 : 0;
    for (Finding& finding : ranks) {
      const RankVariables variables = variables_of(*finding.process);
      const bool has_own_rank = is_ranked(finding) && sharing[variables] == 1;
      finding.is_certain = finding.inner_launcher != 0 || (has_own_rank && ranks.size() > 1);
      if (has_own_rank) finding.rank = as_number(variables.first);
    }
    if (std::ranges::any_of(ranks, &Finding::is_certain)) {
      std::erase_if(ranks, [](const Finding& finding) {
        return !finding.is_certain && !finding.process->handles_sigterm;
      });
    }
    return ranks;
  }

  RankVariables command_;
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

std::vector<ProcessInfo> subtrees(const std::vector<ProcessInfo>& processes,
                                  const std::function<bool(const ProcessInfo&)>& is_root) {
  std::set<int> inside;
  std::vector<ProcessInfo> selected;
  for (const ProcessInfo& process : processes) {
    if (!inside.contains(process.parent) && !is_root(process)) continue;
    inside.insert(process.pid);
    selected.push_back(process);
  }
  return selected;
}

}  // namespace npuward::launcher
