#include "drill/sandbox.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "config/text.h"
#include "config/yaml_file.h"
#include "daemon/io/cgroup.h"
#include "daemon/io/files.h"
#include "daemon/wire/client.h"
#include "drill/sandbox_process.h"
#include "drill/sandbox_settings.h"
#include "drill/simulated_npus.h"
#include "health/text.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr const char* marker = "sandbox.yaml";
constexpr const char* controller = "controller";
constexpr Duration start_patience = 1min;
constexpr Duration answer_patience = 1s;
constexpr Duration service_stop_patience = 5s;
constexpr Duration launcher_stop_patience = 20s;

// In its own session, so that it outlives the terminal.
Result<Process> start_service(const fs::path& folder) {
  const auto log = open_file(folder / "log", O_WRONLY | O_CREAT | O_APPEND);
  if (!log) return fail(log.error());
  auto process = spawn(
      {.arguments = {program_directory() / "npuward", folder.filename() == controller ? controller : "agent",
                     "--config", folder / "config.yaml"},
       .directory = folder,
       .descriptors = {{STDOUT_FILENO, log->get()}, {STDERR_FILENO, log->get()}},
       .new_session = true});
  if (!process) return process;
  const auto recorded = record_process(folder / "process", *process).and_then([&] {
    return replace_file(folder / "pid", fmt::format("{}\n", process->pid()));
  });
  if (recorded) return process;
  process->signal(SIGKILL);
  return fail(recorded.error());
}

Result<> check_running(const fs::path& folder) {
  if (find_recorded_process(folder / "process")) return {};
  const std::string log = read_file(folder / "log").value_or("");
  const auto lines = text::lines(log);
  return fail(fmt::format("{} stopped; {} ends with: {}", folder.filename().string(),
                          (folder / "log").string(), lines.empty() ? "nothing" : lines.back()));
}

Result<> check_reported(Client& client, const std::vector<std::string>& names) {
  const auto list = client.ask(ListNodes{}, answer_patience);
  if (!list) return fail(list.error());
  for (const std::string& name : names) {
    const auto node = std::ranges::find(list->nodes, name, &NodeView::name);
    if (node == list->nodes.end() || node->state == NodeState::unknown)
      return fail(name + " has not reported");
  }
  return {};
}

// A node whose tool has been made to hang or fail is Unknown however much it reports.
std::vector<std::string> readable_nodes(const fs::path& directory, std::vector<std::string> nodes) {
  std::erase_if(nodes, [&](const std::string& node) {
    const auto npus = load_simulated_npus(directory / node);
    return !npus || npus->hang || npus->error;
  });
  return nodes;
}

Result<> await_reports(const fs::path& directory, const std::vector<std::string>& services,
                       const std::vector<std::string>& nodes) {
  auto client = load_cli_settings(directory / "cli.yaml").and_then([](const CliSettings& settings) {
    return Client::connect(settings.link);
  });
  if (!client) return fail(client.error());
  for (const auto deadline = Clock::now() + start_patience;; std::this_thread::sleep_for(20ms)) {
    const auto reported = check_reported(*client, nodes);
    for (const std::string& service : services) {
      if (auto running = check_running(directory / service); !running) return running;
    }
    if (reported) return {};
    if (Clock::now() > deadline) {
      return fail(fmt::format("the sandbox is not ready after {}: {}", format_duration(start_patience),
                              reported.error()));
    }
  }
}

std::vector<Process> find_processes(const std::vector<fs::path>& records) {
  std::vector<Process> processes;
  for (const fs::path& record : records) {
    if (auto process = find_recorded_process(record)) processes.push_back(*std::move(process));
  }
  return processes;
}

}  // namespace

Result<Sandbox> Sandbox::open(const fs::path& directory) {
  Sandbox sandbox(directory);
  if (!fs::exists(sandbox.directory_ / marker)) return fail(directory.string() + " is not a sandbox");
  const auto read = read_settings_file(sandbox.directory_ / marker, [&](const Field& root) {
    sandbox.nodes_ = root["nodes"].integer(1, most_nodes);
    sandbox.chips_ = root["chips"].integer(1, most_npus_per_replica);
  });
  if (!read) return fail(read.error());
  return sandbox;
}

Result<Sandbox> Sandbox::open_or_create(const fs::path& directory, const SandboxWish& wish) {
  if (!fs::exists(directory / marker)) {
    if (fs::exists(directory) && !(fs::is_directory(directory) && fs::is_empty(directory))) {
      return fail(directory.string() + " is neither a sandbox nor an empty folder; choose a new one");
    }
    std::error_code error;
    fs::create_directories(directory, error);
    if (error) return fail_errno("cannot create " + directory.string(), error.value());
    const auto marked = replace_file(directory / marker,
                                     fmt::format("nodes: {}\nchips: {}\n", wish.nodes.value_or(default_nodes),
                                                 wish.chips.value_or(default_chips)));
    if (!marked) return fail(marked.error());
  }
  auto sandbox = open(directory);
  if (sandbox && (wish.nodes.value_or(sandbox->nodes_) != sandbox->nodes_ ||
                  wish.chips.value_or(sandbox->chips_) != sandbox->chips_)) {
    return fail(fmt::format("{} was made with --nodes {} --chips {}; for another size, use a new folder",
                            directory.string(), sandbox->nodes_, sandbox->chips_));
  }
  return sandbox;
}

std::vector<std::string> Sandbox::node_names() const {
  std::vector<std::string> names;
  for (int number = 1; number <= nodes_; ++number) names.push_back(fmt::format("node-{}", number));
  return names;
}

std::vector<std::string> Sandbox::service_names() const {
  std::vector<std::string> names = node_names();
  names.insert(names.begin(), controller);
  return names;
}

Result<fs::path> Sandbox::node_directory(const std::string& node) const {
  const auto names = node_names();
  if (std::ranges::find(names, node) != names.end()) return directory_ / node;
  return fail(fmt::format("the sandbox has no node {}; it has node-1 to {}", in_quotes(node), names.back()));
}

Result<> Sandbox::prepare() const {
  for (const std::string& node : node_names()) {
    if (auto created = create_simulated_npus(directory_ / node, chips_); !created) return created;
  }
  // Settings are written once, so that the user's edits stay.
  if (fs::exists(directory_ / "cli.yaml")) return {};
  return write_sandbox_settings(directory_, node_names());
}

Result<SandboxView> Sandbox::up() const {
  const auto lock = lock_directory(directory_);
  if (!lock) return fail(lock.error());
  SandboxView view{.config = directory_ / "cli.yaml", .nodes = nodes_, .chips = chips_};
  std::vector<Process> started;
  Result<> outcome = prepare();
  for (const std::string& service : service_names()) {
    if (!outcome || find_recorded_process(directory_ / service / "process")) continue;
    outcome = start_service(directory_ / service).map([&](Process&& process) {
      started.push_back(std::move(process));
      view.started.push_back(service);
    });
  }
  if (outcome) outcome = await_reports(directory_, service_names(), readable_nodes(directory_, node_names()));
  if (outcome) return view;
  // Why it did not start matters more than how it stopped.
  std::ignore = end_processes(started, SIGTERM, service_stop_patience);
  return fail(outcome.error());
}

Result<> Sandbox::down() const {
  const auto lock = lock_directory(directory_);
  if (!lock) return fail(lock.error());
  std::vector<fs::path> services;
  for (const std::string& service : service_names()) services.push_back(directory_ / service / "process");
  const auto services_ended = end_processes(find_processes(services), SIGTERM, service_stop_patience);

  // Training outlives its agent by design. SIGHUP makes a launcher kill its replica and exit.
  std::vector<fs::path> launchers;
  for (const std::string& node : node_names()) {
    std::error_code no_instances;
    for (const auto& instance : fs::directory_iterator(directory_ / node / "state/instances", no_instances)) {
      launchers.push_back(instance.path() / "pid");
    }
  }
  const auto launchers_ended = end_processes(find_processes(launchers), SIGHUP, launcher_stop_patience);
  for (const fs::path& record : launchers)
    clear_cgroup(read_file(record.parent_path() / "cgroup").value_or(""));
  return services_ended ? launchers_ended : services_ended;
}

}  // namespace npuward
