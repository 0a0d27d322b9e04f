#include "daemon/agent/agent_main_loop.h"

#include <spdlog/spdlog.h>

#include <csignal>

#include "daemon/agent/agent_service.h"
#include "daemon/agent/node_labels.h"
#include "daemon/io/files.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/sockets.h"
#include "systemd/journal.h"
#include "systemd/service_manager.h"

namespace npuward {

Result<> run_agent(const AgentSettings& settings, const std::filesystem::path& file) {
  const auto lock = lock_directory(settings.state_directory);
  if (!lock) return fail(lock.error());
  const auto memory = load_node_memory(settings.state_directory);
  if (!memory) return fail(memory.error());
  zmq::context_t context;
  // Reports describe the present, so none is queued while the controller is away.
  auto dealer = dial_controller(context, settings.link, false);
  if (!dealer) return fail(dealer.error());

  EventLoop loop;
  ServiceManager manager(loop);
  const JournalFields fields{{"NODE", settings.node}};
  std::optional<Inbox> inbox;
  Labels labels = read_node_labels(settings);
  AgentService service(
      loop, settings, false,
      [&](FromAgent message) {
        if (auto* report = std::get_if<NodeReport>(&message)) {
          report->labels = labels;
          manager.status(fmt::format("{}: {}", name_of(report->health.state), report->health.reason));
        }
        dealer->socket.send(zmq::buffer(encode(message)), zmq::send_flags::dontwait);
        inbox->check();
      },
      *memory);
  if (auto opened = service.open(); !opened) return opened;
  inbox.emplace(loop, dealer->socket, [&] {
    zmq::message_t frame;
    if (!dealer->socket.recv(frame, zmq::recv_flags::dontwait)) return;
    decode<ToAgent>(frame.to_string_view())
        .map([&](ToAgent&& message) { service.receive(std::move(message)); })
        .or_else(
            [](const std::string& why) { spdlog::warn("dropped a message from the controller: {}", why); });
  });

  std::string_view last_said;
  const Inbox link_events(loop, dealer->monitor, [&] {
    const auto event = next_link_event(dealer->monitor);
    if (!event) return;
    constexpr std::string_view connected = "connected";
    std::string_view news = handshake_problem(*event);
    if (event->kind == ZMQ_EVENT_DISCONNECTED) service.controller_lost();
    if (event->kind == ZMQ_EVENT_DISCONNECTED && last_said == connected)
      news = "disconnected; training continues";
    if (event->kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      news = connected;
      service.controller_reached();
    }
    if (!news.empty() && std::exchange(last_said, news) != news)
      spdlog::info("controller {}: {}", settings.link.endpoint, news);
  });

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
