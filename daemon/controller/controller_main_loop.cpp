#include "daemon/controller/controller_main_loop.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <csignal>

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

}  // namespace

Result<> run_controller(const ControllerSettings& settings) {
  // The database holds jobs' commands and variables.
  ::umask(0077);
  const auto lock = lock_directory(settings.state_directory);
  if (!lock) return fail(lock.error());
  const auto keys = read_key_file(settings.key_file);
  if (!keys) return fail(keys.error());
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

  Result<> outcome;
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
                                 }},
                            settings.fence);
  try {
    server.emplace(loop, settings, keys->secret_key, service);
  } catch (const zmq::error_t& error) {
    return fail("cannot listen on " + settings.listen + ": " + error.what());
  }
  const Subscription signals = loop.on_signal({SIGTERM, SIGINT}, [&](int) { loop.stop(); });
  spdlog::info("controller of {} listening on {}", settings.cluster, settings.listen);
  manager.status("listening on " + settings.listen);
  manager.ready();
  loop.run();
  manager.stopping();
  return outcome;
}

}  // namespace npuward
