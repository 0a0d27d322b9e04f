#include "config/run_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <functional>

#include "config/stop_signal.h"
#include "config/text.h"

namespace npuward {
namespace {

using Apply = std::function<Result<>(RunFlags&, const std::string&)>;

struct Flag {
  std::string_view name;
  std::string_view value;  // Empty for a switch.
  std::string_view help;   // Empty: left out of the help.
  Apply apply;
};

template <class Field, class Parse>
Apply set(Field RunFlags::*field, Parse parse) {
  return [=](RunFlags& flags, const std::string& text) {
    return parse(text).map([&](auto&& value) { flags.*field = value; });
  };
}

template <class Field, class Parse>
Flag policy_flag(std::string_view name, std::string_view value, std::string_view help,
                 Field JobPolicy::*field, Parse parse) {
  return {name, value, help, [=](RunFlags& flags, const std::string& text) {
            flags.policy_flags.push_back("--" + std::string(name));
            return parse(text).map([&](auto&& parsed) { flags.policy.*field = parsed; });
          }};
}

Result<std::string> as_text(const std::string& text) { return text; }
Result<bool> as_set(const std::string& /*text*/) { return true; }
Result<NodeRange> as_one_node(const std::string& /*text*/) { return NodeRange{}; }
Result<int> as_port(const std::string& text) { return parse_integer(text, 0, 65535); }
Result<int> as_restarts(const std::string& text) { return parse_integer(text, 0, most_retries); }

// "4", or "1:4" for an elastic job.
Result<NodeRange> as_node_range(const std::string& text) {
  const auto least = parse_integer(text.substr(0, text.find(':')), 1, most_replicas);
  if (!least) return fail(least.error());
  return parse_integer(text.substr(text.find(':') + 1), *least, most_replicas).map([&](int most) {
    return NodeRange{*least, most};
  });
}
Result<int> as_node_rank(const std::string& text) { return parse_integer(text, 0, most_replicas); }

Result<std::vector<std::string>> as_list(const std::string& text) {
  std::vector<std::string> items;
  for (const std::string_view item : split_list(text)) {
    if (!item.empty()) items.emplace_back(item);
  }
  return items;
}

// Those of a list that are not among torchrun's usual four.
Result<std::vector<int>> as_user_signals(const std::string& text) {
  std::vector<int> signals;
  for (const std::string_view item : split_list(text)) {
    const auto signal = parse_stop_signal(item);
    if (!signal) return fail(signal.error());
    if (*signal == SIGUSR1 || *signal == SIGUSR2) signals.push_back(*signal);
  }
  return signals;
}

// For flags that tune what we do differently anyway, such as how often torchrun polls.
Result<> no_effect(RunFlags& /*flags*/, const std::string& /*text*/) { return {}; }

Apply only(std::vector<std::string> harmless, std::string advice) {
  return [harmless = std::move(harmless), advice = std::move(advice)](RunFlags&,
                                                                      const std::string& text) -> Result<> {
    if (std::ranges::find(harmless, text) != harmless.end()) return {};
    return fail("npuward cannot honour it" + (advice.empty() ? "" : "; " + advice));
  };
}

const std::vector<Flag>& all_flags() {
  const std::string about_logs = "every rank's output is shown, and --log-dir also keeps a file for each";
  static const std::vector<Flag> flags{
      {"nproc-per-node", "N",
       "Ranks on this node: a number, npu, cpu or auto (1; in a replica, one for each NPU)",
       set(&RunFlags::ranks_per_node, as_text)},
      {"nnodes", "N", "Nodes, or MIN:MAX (1); start the same command on each",
       set(&RunFlags::nodes, as_node_range)},
      {"node-rank", "N", "This node's place; node 0 hosts the controller (0)",
       set(&RunFlags::node_rank, as_node_rank)},
      {"master-addr", "HOST", "Node 0's address (127.0.0.1)", set(&RunFlags::master_address, as_text)},
      {"rdzv-endpoint", "HOST:PORT", "Instead of --master-addr and --master-port",
       set(&RunFlags::rendezvous_endpoint, as_text)},
      {"rdzv-backend", "NAME", "static, or c10d to have places given out (static)",
       set(&RunFlags::rendezvous_backend, as_text)},
      {"local-addr", "HOST", "", set(&RunFlags::local_address, as_text)},
      {"standalone", "", "", set(&RunFlags::nodes, as_one_node)},
      {"module", "", "Run a module, as python -m does", set(&RunFlags::as_module, as_set)},
      {"no-python", "", "Run a program of its own", set(&RunFlags::no_python, as_set)},
      {"master-port", "PORT", "Where nodes meet (29500); on one node, the store's port (any free one)",
       set(&RunFlags::master_port, as_port)},
      {"log-dir", "DIR", "Also keep each rank's output in DIR/rank-N.log",
       set(&RunFlags::log_directory, as_text)},
      {"role", "NAME", "", set(&RunFlags::role, as_text)},
      {"rdzv-id", "ID", "", set(&RunFlags::run_id, as_text)},
      policy_flag("max-restarts", "N", "Recoveries from the job's own failures (3)",
                  &JobPolicy::fault_retry_times, as_restarts),
      policy_flag("sub-healthy-strategy", "S", "ignore, graceExit, forceExit or hotSwitch (ignore)",
                  &JobPolicy::sub_healthy_strategy, parse_name<SubHealthyStrategy>),
      policy_flag("recover-strategy", "A,B", "The rungs allowed (all but elastic-training)",
                  &JobPolicy::recover_strategy, parse_recover_strategy),
      policy_flag("fault-scheduling", "MODE", "grace, force or off (grace)", &JobPolicy::fault_scheduling,
                  parse_name<FaultScheduling>),
      policy_flag("grace-period", "SECONDS", "From SIGTERM to SIGKILL (30)", &JobPolicy::grace_period,
                  parse_duration),
      policy_flag("stop-signal", "NAME", "What asks the ranks to save and stop (SIGTERM)",
                  &JobPolicy::stop_signal, parse_stop_signal),
      {"signals-to-handle", "A,B", "SIGUSR1 or SIGUSR2 here stops the run, as SIGTERM does",
       set(&RunFlags::user_signals, as_user_signals)},
      policy_flag("shutdown-timeout", "SECONDS", "", &JobPolicy::grace_period, parse_duration),
      policy_flag("hang-timeout", "SECONDS",
                  "No step for this long is a hang (learned); needs the trainer library",
                  &JobPolicy::hang_timeout, parse_duration),
      policy_flag("log-timeout", "SECONDS", "No output for this long is a hang (never)",
                  &JobPolicy::log_timeout, parse_duration),
      {"npu-smi", "PATH", "The tool that reads the chips (npu-smi, if it is on the PATH)",
       set(&RunFlags::npu_smi, as_text)},
      {"probe-interval", "SECONDS", "How often it runs (5)", set(&RunFlags::probe_interval, parse_duration)},
      {"preload", "A,B", "Modules that standbys import (torch,torch._dynamo); empty for cold starts",
       set(&RunFlags::preload, as_list)},
      {"report", "FILE", "Keep the job's description there as JSON, as `describe job` gives it",
       set(&RunFlags::report_file, as_text)},
      {"quiet", "", "Say nothing but why the job failed", set(&RunFlags::quiet, as_set)},
      {"verbose", "", "Tell routine events too", set(&RunFlags::verbose, as_set)},
      {"debug", "", "Also log every order", set(&RunFlags::debug, as_set)},
      {"help", "", "", set(&RunFlags::help, as_set)},
      {"rdzv-conf", "LIST", "", no_effect},
      {"monitor-interval", "SECONDS", "", no_effect},
      {"start-method", "NAME", "", no_effect},
      {"run-path", "", "", no_effect},
      {"tee", "N", "", no_effect},
      {"redirects", "N", "", only({"0"}, about_logs)},
      {"local-ranks-filter", "LIST", "", only({""}, about_logs)},
      {"duplicate-stdout-filters", "LIST", "", only({""}, about_logs)},
      {"duplicate-stderr-filters", "LIST", "", only({""}, about_logs)},
      {"logs-specs", "NAME", "", only({"default"}, about_logs)},
      {"event-log-handler", "NAME", "", only({"null"}, "")},
      {"numa-binding", "MODE", "", only({}, "bind in the script, or use --no-python numactl")},
      {"virtual-local-rank", "", "", only({}, "")},
  };
  return flags;
}

Result<const Flag*> find_flag(const std::string& typed) {
  static const std::map<std::string, std::string> short_forms{
      {"-m", "--module"}, {"-r", "--redirects"}, {"-t", "--tee"}, {"-h", "--help"}, {"-q", "--quiet"}};
  std::string name = short_forms.contains(typed) ? short_forms.at(typed) : typed;
  std::ranges::replace(name, '_', '-');
  name.erase(0, 2);
  std::vector<std::string_view> names;
  std::vector<const Flag*> longer;
  for (const Flag& flag : all_flags()) {
    if (flag.name == name) return &flag;
    if (flag.name.starts_with(name)) longer.push_back(&flag);
    names.push_back(flag.name);
  }
  // torchrun takes any clear abbreviation, and --nproc is a common one.
  if (longer.size() == 1 && typed.starts_with("--")) return longer.front();
  return fail(fmt::format("unknown flag {}{}", typed, suggestion(name, names)));
}

Result<> apply_variables(RunFlags& flags, const Environment& environment) {
  for (const Flag& flag : all_flags()) {
    std::string name = "PET_";
    for (const char letter : flag.name) name += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    const auto found = environment.find(name);
    if (found == environment.end() || (flag.value.empty() && found->second == "0")) continue;
    if (const auto applied = flag.apply(flags, found->second); !applied)
      return fail(name + ": " + applied.error());
  }
  return {};
}

}  // namespace

RunFlags::RunFlags()
    : policy{.recover_strategy = {Rung::retry, Rung::recover_in_place, Rung::recover, Rung::dump, Rung::exit},
             .process_recovery = ProcessRecovery::on,
             .fault_scheduling = FaultScheduling::grace,
             .fault_retry_times = 3,
             .all_workers_must_succeed = true} {}

Result<RunFlags> parse_run_flags(const std::vector<std::string>& arguments, const Environment& environment) {
  RunFlags flags;
  if (const auto applied = apply_variables(flags, environment); !applied) return fail(applied.error());
  auto next = arguments.begin();
  while (next != arguments.end() && next->starts_with('-')) {
    const std::string& argument = *next++;
    if (argument == "--") break;
    const auto equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const auto flag = find_flag(name);
    if (!flag) return fail(flag.error());
    const bool takes_next = !(*flag)->value.empty() && equals == std::string::npos;
    if (takes_next && next == arguments.end()) return fail(name + " needs a value");
    const std::string value =
        takes_next ? *next++ : argument.substr(std::min(name.size() + 1, argument.size()));
    if (const auto applied = (*flag)->apply(flags, value); !applied)
      return fail(name + ": " + applied.error());
  }
  flags.script.assign(next, arguments.end());
  if (flags.script.empty() && !flags.help) return fail("name the script to run; see `npuward run --help`");
  if (flags.as_module && flags.no_python) return fail("--module and --no-python exclude each other");
  if (flags.probe_interval < 10ms) return fail("--probe-interval must be at least 10ms");
  return flags;
}

Result<std::optional<Gathering>> gathering_of(const RunFlags& flags) {
  const NodeRange nodes = flags.nodes.value_or(NodeRange{});
  if (nodes.most == 1) return std::nullopt;
  const bool is_static = flags.rendezvous_backend == "static";
  if (!is_static && flags.rendezvous_backend != "c10d")
    return fail("--rdzv-backend: npuward cannot honour it; use static or c10d");
  Gathering gathering{.host = flags.master_address,
                      .port = is_static ? flags.master_port.value_or(29500) : 29400,
                      .least_nodes = is_static ? nodes.most : nodes.least,
                      .most_nodes = nodes.most,
                      .node_rank = is_static ? std::optional(flags.node_rank) : std::nullopt,
                      .own_address = flags.local_address};
  if (gathering.node_rank >= nodes.most)
    return fail(fmt::format("--node-rank must be below --nnodes, which is {}", nodes.most));
  std::string_view host = flags.rendezvous_endpoint;
  if (const auto colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    const auto port = parse_integer(host.substr(colon + 1), 1, 65535);
    if (!port) return fail("--rdzv-endpoint: " + port.error());
    gathering.port = *port;
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!host.empty()) gathering.host = host;
  if (gathering.port == 0) return fail("--master-port: several nodes need a port that they all know");
  return gathering;
}

std::string run_help() {
  std::string help =
      "Start a training script as torchrun does, and keep it running\n"
      "Usage: npuward run [FLAGS] SCRIPT [ARGUMENTS]\n\n";
  for (const Flag& flag : all_flags()) {
    if (!flag.help.empty())
      help += fmt::format("  {:<28}{}\n", fmt::format("--{} {}", flag.name, flag.value), flag.help);
  }
  return help +
         "\ntorchrun's other flags, its underscore spellings and its PET_ variables are understood too.\n";
}

}  // namespace npuward
