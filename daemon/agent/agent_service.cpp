#include "daemon/agent/agent_service.h"

#include <spdlog/spdlog.h>

#include "daemon/agent/log_pruner.h"
#include "daemon/agent/log_reader.h"
#include "daemon/io/files.h"
#include "daemon/wire/codec.h"
#include "recovery/overloaded.h"
#include "systemd/journal.h"

namespace npuward {
namespace {

constexpr const char* memory_file = "health.json";

std::set<std::string> faults_in(const NodeHealth& health) {
  std::set<std::string> all;
  for (const ChipHealth& chip : health.chips) {
    for (const Fault& fault : chip.faults) all.insert(describe_fault(chip, fault));
  }
  for (const Fault& fault : health.faults) all.insert(describe_fault(fault));
  return all;
}

}  // namespace

// To start afresh unasked would return isolated chips to service, and refill the budget for resets.
Result<agent::NodeMemory> load_node_memory(const std::filesystem::path& state_directory) {
  const auto file = state_directory / memory_file;
  if (!std::filesystem::exists(file)) return agent::NodeMemory{};
  auto memory = read_file(file).and_then(decode_text<agent::NodeMemory>);
  if (memory && memory->version <= agent::NodeMemory::current_version) return memory;
  return fail(
      fmt::format("cannot use {}: {}. Removing it forgets this node's fault counts, isolations and resets.",
                  file.string(), memory ? "a newer npuward wrote it" : memory.error()));
}

AgentService::AgentService(EventLoop& loop, const AgentSettings& settings, bool embedded,
                           std::function<void(FromAgent)> send, const agent::NodeMemory& memory)
    : state_directory_(settings.state_directory),
      send_(std::move(send)),
      context_{loop, settings.probe, settings.health, memory.chips,
               [this](Evidence evidence) { driver_.notify(std::move(evidence)); }},
      driver_(
          loop,
          [this](agent::NodeAction& action) {
            std::visit([this](auto& specific) { this->perform(specific); }, action);
          },
          loop.now(), settings.address, settings.probe.interval, settings.health, memory),
      launchers_(loop,
                 {state_directory_, settings.address, embedded, settings.containers, settings.in_kubernetes},
                 [this](agent::Event event) { driver_.notify(std::move(event)); }),
      prober_(loop, settings.probe, {.chips = memory.chips}),
      repairer_(loop, settings.probe,
                [this](const ToolOutcome& outcome) { driver_.notify(agent::ToolEnded{outcome}); }),
      log_pruning_(embedded ? nullptr : keep_logs_pruned(loop, settings)),
      disk_(loop) {
  if (settings.in_kubernetes)
    pod_stopper_.emplace(loop,
                         [this](PodStopping status) { send_(NodeAnswer{.result = std::move(status)}); });
  start_sources();
}

// Those that are about chips wait until some are known.
void AgentService::start_sources() {
  if (host_sources_.empty()) host_sources_ = {watch_kernel_log(context_), watch_checks(context_)};
  if (chip_sources_.empty() && !context_.chips.empty() && !context_.probe.npu_smi.empty()) {
    chip_sources_ = {watch_events(context_), watch_network(context_), watch_counters(context_)};
  }
}

void AgentService::reload(const std::filesystem::path& settings_file) {
  disk_.run([settings_file] { return load_agent_settings(settings_file); },
            [this](Result<AgentSettings> loaded) {
              if (!loaded) return spdlog::error("not reloaded, and the old rules stay: {}", loaded.error());
              if (loaded->health != context_.settings) {
                host_sources_.clear();
                chip_sources_.clear();
                context_.settings = std::move(loaded->health);
                driver_.notify(context_.settings);
                start_sources();
              }
              spdlog::info("the health settings are reloaded");
            });
}

void AgentService::receive(ToAgent message) {
  const auto on_query = [this](NodeQuery& query) {
    if (const auto* release = std::get_if<ReleaseIsolation>(&query.request)) {
      return driver_.notify(agent::ReleaseAsked{query.ticket, *release});
    }
    if (const auto* stop = std::get_if<StopPod>(&query.request)) {
      if (pod_stopper_) pod_stopper_->obey(*stop);
      return;
    }
    disk_.run([logs = state_directory_ / "logs", query] { return read_log(logs, query); },
              [this](NodeAnswer answer) { send_(std::move(answer)); });
  };
  std::visit(
      Overloaded{on_query, [this](auto& for_core) { driver_.notify(agent::Event(std::move(for_core))); }},
      message);
}

void AgentService::perform(agent::Action& action) {
  std::visit(Overloaded{[this](NodeReport& report) {
                          if (pod_stopper_) pod_stopper_->note_report(report.stamp);
                          send_(std::move(report));
                        },
                        [this](agent::Probe&) {
                          prober_.read([this](const NodeHealth& health) { on_probed(health); });
                        },
                        [this](auto& for_a_launcher) { launchers_.perform(for_a_launcher); }},
             action);
}

void AgentService::perform(agent::Save& save) {
  disk_.run([file = state_directory_ / memory_file,
             memory = std::move(save.memory)] { return replace_file(file, encode_text(memory)); },
            [this](const Result<>& saved) {
              if (!saved) spdlog::warn("{}", saved.error());
              driver_.notify(agent::Saved{saved.has_value()});
            });
}

void AgentService::perform(agent::VerdictChanged& change) {
  const NodeHealth& health = change.after;
  const JournalFields fields{{"STATE", name_of(health.state)}, {"REASON", health.reason}};
  const auto before = faults_in(change.before);
  const auto after = faults_in(health);
  for (const std::string& fault : before) {
    if (!after.contains(fault)) spdlog::info("cleared: {}", fault);
  }
  for (const std::string& fault : after) {
    if (!before.contains(fault)) spdlog::info("raised: {}", fault);
  }
  if (health.state == change.before.state && health.reason == change.before.reason) return;
  spdlog::log(health.state == NodeState::healthy ? spdlog::level::info : spdlog::level::warn, "{}: {}{}",
              name_of(health.state), health.reason, health.hint.empty() ? "" : "; " + health.hint);
}

void AgentService::on_probed(const NodeHealth& health) {
  driver_.notify(agent::Event(agent::Probed{health}));
  context_.chips = health.chips;
  start_sources();
}

}  // namespace npuward
