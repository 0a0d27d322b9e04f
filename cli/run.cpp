#include "cli/run.h"

#include <fmt/format.h>

#include <csignal>
#include <numeric>
#include <thread>

#include "cli/report.h"
#include "cli/verbosity.h"
#include "config/run_flags.h"
#include "daemon/agent/prober.h"
#include "daemon/io/files.h"
#include "daemon/io/process.h"
#include "daemon/run/hand_over.h"
#include "daemon/run/local_run.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

std::string value_of(const Environment& environment, const std::string& name) {
  return environment.contains(name) ? environment.at(name) : "";
}

void say_always(const std::string& text) {
  std::ignore = write_all(STDERR_FILENO, "npuward: " + without_controls(text) + '\n');
}

void say(const std::string& text) {
  if (!is_quiet()) say_always(text);
}

std::vector<int> visible_chips(const Environment& environment) {
  return parse_integers(value_of(environment, "ASCEND_RT_VISIBLE_DEVICES"));
}

int count_ranks(const RunFlags& flags, const Environment& environment, const ProbeSettings& probe,
                int unless_given) {
  const std::string& wanted = flags.ranks_per_node;
  if (wanted.empty()) return unless_given;
  if (wanted != "auto" && wanted != "cpu" && wanted != "npu" && wanted != "gpu") {
    return or_exit(exit_usage, parse_integer(wanted, 1, 1024).map_error([](const std::string& why) {
      return "--nproc-per-node: " + why;
    }));
  }
  std::size_t chips = wanted == "cpu" ? 0 : visible_chips(environment).size();
  if (chips == 0 && wanted != "cpu") chips = read_health_once(probe).chips.size();
  if (chips == 0 && wanted != "cpu" && wanted != "auto")
    throw CommandError{exit_usage, "--nproc-per-node " + wanted + ": no NPU was found"};
  return static_cast<int>(chips > 0 ? chips : std::thread::hardware_concurrency());
}

std::string find_python(const Environment& environment) {
  const std::string name = environment.contains("PYTHON_EXEC") ? environment.at("PYTHON_EXEC") : "python3";
  const auto python = name.find('/') != std::string::npos ? fs::absolute(name)
                                                          : find_program(name, value_of(environment, "PATH"));
  if (!python) throw CommandError{exit_usage, "there is no " + name + " on the PATH"};
  return *python;
}

RankCommand rank_command(const RunFlags& flags, const Environment& environment, int count) {
  if (!flags.no_python && !flags.as_module && !fs::exists(flags.script.front())) {
    throw CommandError{exit_usage, "there is no script " + flags.script.front()};
  }
  RankCommand ranks{.python = flags.no_python ? "" : find_python(environment),
                    .arguments = flags.script,
                    .environment = environment,
                    .directory = fs::current_path(),
                    .count = count,
                    .preload = flags.preload};
  if (flags.as_module) ranks.arguments.insert(ranks.arguments.begin(), "-m");
  if (!flags.log_directory.empty()) {
    fs::create_directories(flags.log_directory);
    ranks.log_directory = fs::absolute(flags.log_directory);
  }
  ranks.environment.erase("NPUWARD_LAUNCHER");
  ranks.environment["ROLE_NAME"] = flags.role;
  ranks.environment["TORCHELASTIC_RUN_ID"] = flags.run_id;
  ranks.environment.emplace("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  if (count > 1) ranks.environment.emplace("OMP_NUM_THREADS", "1");
  return ranks;
}

int run_in_replica(const RunFlags& flags, const Environment& environment, const ProbeSettings& probe) {
  if (!flags.policy_flags.empty())
    say(fmt::format("the job file's policy applies here, not {}", fmt::join(flags.policy_flags, " or ")));
  const int npus = parse_integer(value_of(environment, "NPUWARD_NPUS"), 1, most_npus_per_replica).value_or(1);
  const RankCommand ranks = rank_command(flags, environment, count_ranks(flags, environment, probe, npus));
  return or_exit(exit_failure, hand_over(environment.at("NPUWARD_LAUNCHER"), ranks, flags.user_signals));
}

RunObserver observer_for(const RunFlags& flags) {
  RunObserver observer{
      .on_news = say,
      .on_event =
          [](const JobEvent& event) {
            const bool is_routine =
                event.reason == "Submitted" || event.reason == "Started" || event.reason == "Succeeded";
            // A failure is told last of all, after what the ranks print on their way out.
            if ((!is_routine || verbosity() >= Verbosity::verbose) && event.reason != "Failed")
              say(fmt::format("{}: {}", event.reason, event.message));
          },
      .on_health =
          [said = NodeState::healthy](const NodeHealth& health) mutable {
            if (std::exchange(said, health.state) == health.state && health.state == NodeState::healthy)
              return;
            say(fmt::format("this node is {}: {}{}", name_of(health.state), health.reason,
                            health.hint.empty() ? "" : "; " + health.hint));
          }};
  if (flags.report_file.empty()) return observer;
  or_exit(exit_usage, replace_file(flags.report_file, as_data(Format::json, JobDetail{})));
  observer.on_description = [file = flags.report_file, last = JobDetail{}](const JobDetail& job) mutable {
    if (std::exchange(last, job) != job)
      std::ignore = replace_file(file, as_data(Format::json, job), 0644, Durability::none);
  };
  return observer;
}

int run_alone(const RunFlags& flags, const Environment& environment, const ProbeSettings& probe) {
  const auto gathering = or_exit(exit_usage, gathering_of(flags));
  RankCommand ranks = rank_command(flags, environment, count_ranks(flags, environment, probe, 1));
  if (!gathering) ranks.store_port = flags.master_port.value_or(0);
  std::vector<int> chips = visible_chips(environment);
  if (chips.empty()) {
    chips.resize(ranks.count);
    std::iota(chips.begin(), chips.end(), 0);
  }
  const std::string name = fs::path(flags.script.front()).filename();
  const JobSpec spec{.name = name.empty() ? "script" : name,
                     .roles = {{.name = "Master"}},
                     .policy = flags.policy,
                     .ranks = ranks};
  or_exit(exit_usage, check_job(spec));
  if (probe.npu_smi.empty()) say("there is no npu-smi on the PATH, so only the processes are supervised");

  const auto [job, signal] = or_exit(
      exit_failure, run_locally({spec, chips, probe, gathering, flags.user_signals}, observer_for(flags)));
  if (job.summary.state == JobState::succeeded) return 0;
  if (job.summary.state == JobState::cancelled) return 128 + (signal != 0 ? signal : SIGTERM);
  const std::string evidence = job.incidents.empty() ? "" : job.incidents.back().evidence;
  say_always("Failed: " + job.summary.reason +
             (evidence.empty() ? "" : "\n" + std::string(without_outer_spaces(evidence))));
  return exit_failure;
}

// The next torchrun on the PATH that is not this program.
std::optional<fs::path> find_real_torchrun(const Environment& environment) {
  std::string path = value_of(environment, "PATH") + ':';
  for (; !path.empty(); path.erase(0, path.find(':') + 1)) {
    auto found = find_program("torchrun", path.substr(0, path.find(':')));
    if (std::error_code ignored; found && !fs::equivalent(*found, program_directory() / "npuward", ignored))
      return found;
  }
  return std::nullopt;
}

// Why the shim cannot stand in for torchrun here. Empty if it can.
std::string shim_obstacle(const Result<RunFlags>& flags, const Environment& environment) {
  if (!flags) return flags.error();
  if (flags->help || !environment.contains("NPUWARD_LAUNCHER"))
    return "it was not asked to train in a replica";
  if (!flags->user_signals.empty()) return "--signals-to-handle would have the ranks get that very signal";
  const NodeRange nodes = flags->nodes.value_or(NodeRange{});
  const int replicas = parse_integer(value_of(environment, "NPUWARD_REPLICAS"), 1, most_replicas).value_or(1);
  return replicas < nodes.least || replicas > nodes.most
             ? fmt::format("--nnodes is not the job's {}", replicas)
             : "";
}

ProbeSettings probe_settings(const RunFlags& flags, const Environment& environment) {
  const auto on_path = find_program(ProbeSettings{}.npu_smi, value_of(environment, "PATH"));
  return {.npu_smi = flags.npu_smi.value_or(on_path.value_or("")), .interval = flags.probe_interval};
}

}  // namespace

int torchrun_shim(const std::vector<std::string>& arguments) {
  Environment environment = current_environment();
  auto flags = parse_run_flags(arguments, environment);
  const auto real = find_real_torchrun(environment);
  if (const std::string obstacle = shim_obstacle(flags, environment); !obstacle.empty()) {
    if (!real) throw CommandError{exit_usage, obstacle + ", and there is no other torchrun on the PATH"};
    say("stepping aside for " + real->string() + ": " + obstacle);
    std::vector<char*> command{const_cast<char*>(real->c_str())};
    for (const std::string& argument : arguments) command.push_back(const_cast<char*>(argument.c_str()));
    command.push_back(nullptr);
    ::execv(command.front(), command.data());
    throw CommandError{exit_failure, fail_errno("cannot run " + real->string()).value()};
  }
  // torchrun uses the interpreter that it was installed for, and starts one rank unless told otherwise.
  if (real && fs::exists(real->parent_path() / "python3"))
    environment.emplace("PYTHON_EXEC", real->parent_path() / "python3");
  if (flags->ranks_per_node.empty()) flags->ranks_per_node = "1";
  return run_in_replica(*flags, environment, probe_settings(*flags, environment));
}

int run_command(const std::vector<std::string>& arguments) {
  const Environment environment = current_environment();
  const RunFlags flags = or_exit(exit_usage, parse_run_flags(arguments, environment));
  if (flags.help) {
    print_text(run_help());
    return 0;
  }
  if (flags.quiet) set_verbosity(Verbosity::quiet);
  if (flags.verbose) set_verbosity(Verbosity::verbose);
  if (flags.debug) set_verbosity(Verbosity::debug);
  const ProbeSettings probe = probe_settings(flags, environment);
  // One replica of several may run something by itself, such as an evaluation.
  const bool keeps_to_itself =
      flags.nodes && flags.nodes->most == 1 && value_of(environment, "NPUWARD_REPLICAS") != "1";
  const bool in_replica = environment.contains("NPUWARD_LAUNCHER") && !keeps_to_itself;
  return in_replica ? run_in_replica(flags, environment, probe) : run_alone(flags, environment, probe);
}

}  // namespace npuward
