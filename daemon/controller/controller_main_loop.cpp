#include "daemon/controller/controller_main_loop.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "config/identity.h"
#include "daemon/controller/introducer.h"
#include "daemon/controller/server.h"
#include "daemon/io/files.h"
#include "daemon/wire/keys.h"
#include "systemd/journal.h"
#include "systemd/service_manager.h"

namespace npuward {
namespace {

void log_history(const controller::AppendHistory& history) {
  for (const JobEvent& event : history.chronicle.events) {
    const JournalFields fields{
        {"JOB", history.name.name}, {"PROJECT", history.name.project}, {"REASON", event.reason}};
    spdlog::log(event.kind == EventKind::warning ? spdlog::level::warn : spdlog::level::info,
                "job {}: {}: {}", history.name.name, event.reason, event.message);
  }
}

void log_node_change(const controller::NodeChanged& changed) {
  const JournalFields fields{
      {"NODE", changed.node}, {"STATE", name_of(changed.health.state)}, {"REASON", changed.health.reason}};
  spdlog::log(changed.health.state == NodeState::healthy ? spdlog::level::info : spdlog::level::warn,
              "node {}: {}: {}", changed.node, name_of(changed.health.state), changed.health.reason);
}

// One for each agent, and the usual soft limit is 1,024.
void allow_all_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Result<std::optional<Token>> read_standing_token(const ControllerSettings& settings) {
  if (settings.token_file.empty()) return std::nullopt;
  return read_token_file(settings.token_file);
}

}  // namespace

Result<> run_controller(ControllerSettings settings) {
  allow_all_descriptors();
  // The database holds jobs' commands and variables.
  ::umask(0077);
  const auto lock = lock_directory(settings.state_directory);
  if (!lock) return fail(lock.error());
  const auto keys = read_key_file(settings.key_file);
  if (!keys) return fail(keys.error());
  const auto token = read_standing_token(settings);
  if (!token) return fail(token.error());
  if (*token) settings.principals[(*token)->keys().public_key] = {"standing", Access::token};
  settings.principals.try_emplace(
      keys->public_key, Principal{std::string(key_holder_name), Access::cluster_operator, "nobody"});
  auto store = Store::open(database_file(settings));
  if (!store) return fail(store.error());

  EventLoop loop;
  ServiceManager manager(loop);
  auto start = store->begin_term(loop.now());
  if (!start) return fail(start.error());
  start->node_timeout = settings.node_timeout;
  start->breaker = settings.breaker;
  start->observe = settings.observe;
  start->history = settings.history;
  start->can_fence = !settings.fence.command.empty();
  start->principals = settings.principals;
  for (const auto& [key, principal] : settings.principals) {
    if (principal.access == Access::node) start->nodes.push_back(principal.name);
  }

  std::vector<controller::KeyRecord> stored_keys;
  for (const controller::StoredRecord& stored : start->records) {
    const auto* key = std::get_if<controller::KeyRecord>(&stored.record);
    if (key == nullptr) continue;
    stored_keys.push_back(*key);
    if (key->access == Access::node && !key->removed) start->nodes.push_back(key->name);
  }

  Result<> outcome;
  std::optional<Introducer> introducer;
  std::optional<Server> server;
  ControllerService service(loop, std::move(*store), *start,
                            {.to_node = [&](const std::string& node,
                                            const ToAgent& message) { server->send_to_node(node, message); },
                             .on_history = log_history,
                             .on_node_change = log_node_change,
                             .on_fatal =
                                 [&](std::string why) {
                                   outcome = fail(std::move(why));
                                   loop.stop();
                                 },
                             .on_key_change = [&](const controller::KeyRecord& key) { server->learn(key); }},
                            settings.fence);
  std::string endpoint = settings.listen;
  try {
    server.emplace(loop, settings, keys->secret_key, service);
    endpoint = introducer_endpoint(settings.listen);
    if (*token) introducer.emplace(loop, endpoint, **token, keys->public_key);
  } catch (const zmq::error_t& error) {
    return fail("cannot listen on " + endpoint + ": " + error.what());
  }
  for (const controller::KeyRecord& key : stored_keys) server->learn(key);
  const Subscription signals = loop.on_signal({SIGTERM, SIGINT}, [&](int) { loop.stop(); });
  const Subscription reloads = loop.on_signal({SIGHUP}, [&](int) {
    manager.reloading();
    spdlog::warn("the controller reads its settings only when it starts; a restart leaves training running");
    manager.ready();
  });
  spdlog::info("controller of {} listening on {}", settings.cluster, settings.listen);
  manager.status("listening on " + settings.listen);
  manager.ready();
  loop.run();
  manager.stopping();
  return outcome;
}

}  // namespace npuward
