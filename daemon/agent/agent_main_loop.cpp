#include "daemon/agent/agent_main_loop.h"

#include <spdlog/spdlog.h>

#include <csignal>

#include "daemon/agent/agent_service.h"
#include "daemon/agent/controller_line.h"
#include "daemon/agent/node_labels.h"
#include "daemon/io/files.h"
#include "systemd/journal.h"
#include "systemd/service_manager.h"

namespace npuward {

Result<> run_agent(const AgentSettings& settings, const std::filesystem::path& file) {
  const auto lock = lock_directory(settings.state_directory);
  if (!lock) return fail(lock.error());
  const auto memory = load_node_memory(settings.state_directory);
  if (!memory) return fail(memory.error());

  EventLoop loop;
  ServiceManager manager(loop);
  const JournalFields fields{{"NODE", settings.node}};
  std::optional<ControllerLine> line;
  Labels labels = read_node_labels(settings);
  AgentService service(
      loop, settings, false,
      [&](FromAgent message) {
        if (auto* report = std::get_if<NodeReport>(&message)) {
          report->labels = labels;
          manager.status(fmt::format("{}: {}", name_of(report->health.state), report->health.reason));
        }
        line->send(message);
      },
      *memory);
  line.emplace(
      loop, settings,
      ControllerLine::Callbacks{.on_message = [&](ToAgent message) { service.receive(std::move(message)); },
                                .on_reached = [&] { service.controller_reached(); },
                                .on_lost = [&] { service.controller_lost(); }});
  if (auto opened = line->open().and_then([&] { return service.open(); }); !opened) return opened;

  const Subscription signals = loop.on_signal({SIGTERM, SIGINT}, [&](int) { loop.stop(); });
  const Subscription reloads = loop.on_signal({SIGHUP}, [&](int) {
    labels = read_node_labels(settings);
    manager.reloading();
    service.reload(file);
    manager.ready();
  });
  spdlog::info("agent of {} started", settings.node);
  manager.ready();
  loop.run();
  manager.stopping();
  spdlog::info("agent stopped; training continues");
  return {};
}

}  // namespace npuward
