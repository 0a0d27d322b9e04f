#include "config/settings.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "config/identity.h"
#include "config/settings_fields.h"
#include "config/text.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

std::string read_public_key(const Field& field) {
  std::string key = field.word();
  if (!is_key_text(key)) field.reject("expected the 40 characters that `npuward keygen` printed, in quotes");
  return key;
}

ControllerLink read_link(const Field& root, const fs::path& file) {
  const Field controller = root["controller"];
  return {.endpoint = controller["endpoint"].as(parse_endpoints),
          .controller_key = read_public_key(controller["key"]),
          .key_file = read_path(root["keyFile"], file)};
}

// The token supplies what is left out.
ControllerLink read_enrolling_link(const Field& root, const fs::path& file, const fs::path& state_directory) {
  ControllerLink link{.key_file = state_directory / "agent.key"};
  const Field controller = root["controller"];
  if (const Field endpoint = controller["endpoint"]) link.endpoint = endpoint.as(parse_endpoints);
  if (const Field key = controller["key"]) link.controller_key = read_public_key(key);
  if (const Field key_file = root["keyFile"]) link.key_file = read_path(key_file, file);
  return link;
}

ProbeSettings read_probe(const Field& probe, const fs::path& file) {
  ProbeSettings settings;
  if (const Field program = probe["npuSmi"]) settings.npu_smi = read_program(program, file);
  if (const Field interval = probe["interval"]) settings.interval = interval.duration(shortest_wait);
  if (const Field timeout = probe["timeout"]) settings.timeout = timeout.duration(shortest_wait);
  return settings;
}

Principal read_user(const Field& user) {
  constexpr auto roles = std::to_array<std::string_view>({"viewer", "user", "operator"});
  Principal principal{.name = user.key(), .run_as = user.key()};
  if (const Field role = user["role"]) {
    principal.access =
        *named<Access>(roles.at(role.as([&](auto typed) { return parse_word(typed, roles); })));
  }
  if (const Field run_as = user["runAs"]) {
    principal.run_as = read_word(run_as);
  } else if (principal.name == "root" && principal.access != Access::viewer) {
    user.reject("name the account for this user's jobs with runAs; root is never the default");
  }
  return principal;
}

BreakerSettings read_breaker(const Field& breaker) {
  BreakerSettings settings;
  if (const Field enabled = breaker["enabled"]) settings.enabled = enabled.as(parse_switch);
  if (const Field nodes = breaker["nodes"]) settings.nodes = nodes.integer(1, 1000000);
  if (const Field percent = breaker["percent"]) settings.percent = percent.integer(0, 100);
  if (const Field window = breaker["window"]) settings.window = window.duration(1s);
  return settings;
}

HistorySettings read_history(const Field& history) {
  HistorySettings settings;
  if (const Field jobs = history["jobs"]) settings.jobs = jobs.integer(0, 1000000);
  if (const Field age = history["age"]) settings.age = age.duration(1s);
  return settings;
}

FenceSettings read_fence(const Field& fence, const fs::path& file) {
  if (!fence) return {};
  FenceSettings settings{.command = read_word(fence["command"]),
                         .directory = fs::absolute(file).parent_path()};
  if (const Field timeout = fence["timeout"]) settings.timeout = timeout.duration(shortest_wait);
  return settings;
}

LogRetention read_log_retention(const Field& logs) {
  LogRetention retention;
  if (const Field age = logs["age"]) retention.age = age.duration(1s);
  if (const Field megabytes = logs["megabytes"]) retention.megabytes = megabytes.integer(0, INT_MAX);
  return retention;
}

ContainerSettings read_containers(const Field& containers, const fs::path& file) {
  if (!containers) return {};
  ContainerSettings settings{.runtime = read_program(containers["runtime"], file)};
  for (const Field& option : containers["options"].items()) settings.options.push_back(option.text());
  return settings;
}

void add_principal(ControllerSettings& settings, const Field& key, const Principal& principal) {
  const auto [place, added] = settings.principals.emplace(read_public_key(key), principal);
  if (!added) key.reject(place->second.name + " has the same key; each needs its own");
}

template <class Settings>
Result<Settings> load(const fs::path& file, void (*read)(const Field&, const fs::path&, Settings&)) {
  Settings settings;
  const auto loaded = read_settings_file(file, [&](const Field& root) { read(root, file, settings); });
  if (!loaded) return fail(loaded.error());
  return settings;
}

void read_agent(const Field& root, const fs::path& file, AgentSettings& settings) {
  if (const Field kubernetes = root["kubernetes"]) settings.in_kubernetes = kubernetes.as(parse_switch);
  // All pods of a DaemonSet share one file.
  const auto of_pod = [&](const char* variable, const std::string& otherwise) -> std::string {
    const char* value = settings.in_kubernetes ? std::getenv(variable) : nullptr;
    return value != nullptr ? value : otherwise;
  };
  settings.node = root["node"] ? read_word(root["node"]) : of_pod("NPUWARD_NODE_NAME", host_name());
  settings.address =
      root["address"] ? read_word(root["address"]) : of_pod("NPUWARD_NODE_ADDRESS", settings.node);
  if (const Field directory = root["stateDirectory"]) settings.state_directory = read_path(directory, file);
  settings.probe = read_probe(root["probe"], file);
  settings.logs = read_log_retention(root["logs"]);
  settings.containers = read_containers(root["containers"], file);
  settings.health = read_health_settings(root, file, settings.state_directory);
  const Field token = root["tokenFile"];
  if (token) settings.token_file = read_path(token, file);
  settings.link = token ? read_enrolling_link(root, file, settings.state_directory) : read_link(root, file);
  if (const auto usable = check_address(settings.address); !usable) root["address"].reject(usable.error());
}

void read_controller(const Field& root, const fs::path& file, ControllerSettings& settings) {
  if (const Field cluster = root["cluster"]) settings.cluster = read_word(cluster);
  if (const Field listen = root["listen"]) settings.listen = listen.as(parse_endpoint);
  if (const Field directory = root["stateDirectory"]) settings.state_directory = read_path(directory, file);
  if (const Field timeout = root["nodeTimeout"]) settings.node_timeout = timeout.duration(1s);
  if (const Field observe = root["observe"]) settings.observe = observe.as(parse_switch);
  settings.breaker = read_breaker(root["breaker"]);
  settings.history = read_history(root["history"]);
  settings.fence = read_fence(root["fence"], file);
  if (const Field kubernetes = root["kubernetes"]) settings.kubernetes = read_kube_settings(kubernetes, file);
  for (const Field& node : root["nodes"].entries()) {
    add_principal(settings, node, {.name = node.key(), .access = Access::node});
  }
  for (const Field& user : root["users"].entries()) add_principal(settings, user["key"], read_user(user));
  if (const Field token = root["enrolment"]["tokenFile"]) settings.token_file = read_path(token, file);
  settings.key_file = read_path(root["keyFile"], file);
}

void read_cli(const Field& root, const fs::path& file, CliSettings& settings) {
  if (const Field project = root["project"]) settings.project = read_word(project);
  if (const Field confirm = root["confirmDrills"]) settings.confirm_drills = confirm.as(parse_switch);
  const Field controller = root["controller"];
  if (const Field own_key = controller["keyFile"]) {
    settings.link = {.endpoint = controller["endpoint"].as(parse_endpoints),
                     .key_file = read_path(own_key, file)};
  } else {
    settings.link = read_link(root, file);
  }
}

}  // namespace

Result<AgentSettings> load_agent_settings(const fs::path& file) { return load(file, read_agent); }
Result<ControllerSettings> load_controller_settings(const fs::path& file) {
  return load(file, read_controller);
}
Result<CliSettings> load_cli_settings(const fs::path& file) { return load(file, read_cli); }

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace npuward
