#include "daemon/agent/agent_service.h"

#include <spdlog/spdlog.h>

#include "daemon/agent/log_reader.h"
#include "daemon/io/files.h"
#include "daemon/wire/codec.h"

namespace npuward {
namespace {

constexpr const char* health_file = "health.json";

NodeHealth load_health(const std::filesystem::path& state_directory) {
  return {.chips = read_file(state_directory / health_file)
                       .and_then(decode_text<NodeHealth>)
                       .value_or(NodeHealth{})
                       .chips};
}

}  // namespace

AgentService::AgentService(EventLoop& loop, const AgentSettings& settings, bool embedded,
                           std::function<void(FromAgent)> send)
    : state_directory_(settings.state_directory),
      send_(std::move(send)),
      last_known_(load_health(state_directory_)),
      driver_(
          loop,
          [this](agent::Action& action) {
            std::visit([this](auto& specific) { perform(specific); }, action);
          },
          loop.now(), settings.address, settings.probe.interval, last_known_),
      launchers_(loop, {state_directory_, settings.address, embedded},
                 [this](agent::Event event) { driver_.notify(std::move(event)); }),
      prober_(loop, settings.probe, last_known_),
      disk_(loop) {}

void AgentService::receive(ToAgent message) {
  if (auto* order = std::get_if<NodeOrder>(&message)) return driver_.notify(std::move(*order));
  if (!std::holds_alternative<NodeQuery>(message)) return;
  disk_.run([logs = state_directory_ / "logs",
             query = std::get<NodeQuery>(message)] { return read_log(logs, query); },
            [this](NodeAnswer answer) { send_(std::move(answer)); });
}

void AgentService::perform(agent::Probe& /*probe*/) {
  prober_.read([this](const NodeHealth& health) { on_probed(health); });
}

void AgentService::on_probed(const NodeHealth& health) {
  driver_.notify(agent::Probed{health});
  if (same_verdict(health, last_known_) && health.reason == last_known_.reason) return;
  last_known_ = health;
  spdlog::log(health.state == NodeState::healthy ? spdlog::level::info : spdlog::level::warn, "{}: {}{}",
              name_of(health.state), health.reason, health.hint.empty() ? "" : "; " + health.hint);
  disk_.run([file = state_directory_ / health_file, text = encode_text(health)] {
    if (const auto saved = replace_file(file, text); !saved) spdlog::warn(saved.error());
  });
}

}  // namespace npuward
