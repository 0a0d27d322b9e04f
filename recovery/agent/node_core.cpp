#include "recovery/agent/node_core.h"

#include <fmt/format.h>

#include <algorithm>

#include "recovery/overloaded.h"

namespace npuward::agent {
namespace {

constexpr Duration save_retry = 10s;

std::vector<ChipHealth> without_figures(std::vector<ChipHealth> chips) {
  for (ChipHealth& chip : chips)
    chip.temperature_c = chip.aicore_percent = chip.memory_used_mb = std::nullopt;
  return chips;
}

}  // namespace

NodeCore::NodeCore(Time now, std::string address, Duration probe_interval, HealthSettings settings,
                   NodeMemory memory)
    : core_(now, std::move(address), probe_interval, {}),
      assessor_(std::move(settings), memory.chips, memory.health),
      repairs_(now, memory.repairs),
      chips_to_save_(memory.chips),
      saved_(std::move(memory)) {}

void NodeCore::handle(Time now, const NodeEvent& event) {
  std::visit(Overloaded{[&](const Event& for_core) {
                          if (const auto* probed = std::get_if<Probed>(&for_core))
                            on_reading(now, probed->health);
                          if (const auto* mode = std::get_if<NodeMode>(&for_core))
                            cluster_observes_ = mode->observe;
                          core_.handle(now, for_core);
                        },
                        [&](const Evidence& evidence) { assessor_.on_evidence(now, evidence); },
                        [&](const HealthSettings& settings) { assessor_.configure(settings); },
                        [&](const ReleaseAsked& asked) { answers_.push_back(release(now, asked)); },
                        [&](const ToolEnded& ended) { repairs_.on_tool_ended(ended.outcome); },
                        [&](const Saved& saved) {
                          if (saved.succeeded) saved_ = std::move(*saving_);
                          next_save_ = saved.succeeded ? now : now + save_retry;
                          saving_.reset();
                        }},
             event);
  // A code may come and go between two decisions, and must still be counted.
  if (const auto* evidence = std::get_if<Evidence>(&event);
      evidence && std::holds_alternative<DeviceEvent>(*evidence)) {
    assessor_.assess(now);
  }
}

void NodeCore::on_reading(Time now, NodeHealth reading) {
  for (const ChipHealth& chip : reading.chips) {
    if (chip.health != missing_health) written_off_.erase(chip.address());
  }
  const auto is_written_off = [&](const ChipHealth& chip) { return written_off_.contains(chip.address()); };
  if (std::erase_if(reading.chips, is_written_off) > 0) reading = rejudge(std::move(reading));
  chips_to_save_ = without_figures(reading.chips);
  reading_began_ = probe_began_;
  assessor_.on_reading(now, std::move(reading));
}

NodeAnswer NodeCore::release(Time now, const ReleaseAsked& asked) {
  const auto& [node, id] = asked.request;
  if (!id) {
    if (!assessor_.release_host())
      return {asked.ticket, Refused{"the agent holds nothing against the host of " + node}};
    return {asked.ticket, Done{fmt::format("the faults from {}'s kernel log are released", node)}};
  }
  const std::string name = fmt::format("chip {} of {}", static_cast<int>(*id), node);
  const auto chip = std::ranges::find(verdict_.chips, *id, &ChipHealth::logic_id);
  if (chip == verdict_.chips.end()) return {asked.ticket, Refused{"there is no " + name}};
  if (has_vanished(*chip) && core_.held_chips().contains(chip->address()))
    return {asked.ticket, Refused{name + " is missing, and a job still has it"}};
  const bool was_held = assessor_.release(chip->address());
  const bool was_isolated = repairs_.release(chip->address());
  if (has_vanished(*chip)) {
    written_off_.insert(chip->address());
    core_.owe_probe(now);
    return {asked.ticket, Done{name + " is missing, and is no longer expected"}};
  }
  if (!was_isolated && !was_held)
    return {asked.ticket, Refused{name + " is not isolated. A fault that it shows ends with its cause, and a "
                                         "reported one with `npuward fault clear`."}};
  Done done{name + " is released"};
  for (const Fault& fault : chip->faults) {
    if (fault.level != FaultLevel::manually_separate_npu && withholds_chip(fault.level)) {
      done.warnings.push_back("it also had " + describe_fault(fault) + ", and stays out while that lasts");
    }
  }
  return {asked.ticket, std::move(done)};
}

NodeMemory NodeCore::memory() const {
  return {.chips = chips_to_save_, .health = assessor_.memory(), .repairs = repairs_.memory()};
}

bool NodeCore::is_saved() const {
  return !saving_ && saved_.chips == chips_to_save_ && saved_.health == assessor_.memory() &&
         saved_.repairs == repairs_.memory();
}

std::vector<NodeAction> NodeCore::decide(Time now) {
  const HealthSettings& settings = assessor_.settings();
  const NodeHealth assessed = assessor_.assess(now);
  NodeHealth health = assessed;
  const bool awaited_reading = repairs_.awaits_reading();
  std::vector<RepairAction> repairs = repairs_.advance({.now = now,
                                                        .settings = settings,
                                                        .held = core_.held_chips(),
                                                        .may_act = core_.may_act(),
                                                        .observes = settings.observe || cluster_observes_,
                                                        .is_saved = is_saved(),
                                                        .reading_began = reading_began_},
                                                       health);
  if (health != assessed) health = rejudge(std::move(health));
  assessor_.excuse(repairs_.chips_in_reset());
  if (repairs_.awaits_reading() && !awaited_reading) core_.owe_probe(now);

  std::optional<VerdictChanged> change;
  if (!same_verdict(health, verdict_) || health.reason != verdict_.reason) {
    change = {std::exchange(verdict_, health), health};
    core_.report_at(now);
  }
  core_.show(std::move(health), settings.observe);

  // The report goes first: nothing else here may delay it.
  std::vector<NodeAction> actions;
  for (Action& action : core_.decide(now)) {
    if (std::holds_alternative<Probe>(action)) probe_began_ = now;
    actions.emplace_back(std::move(action));
  }
  for (NodeAnswer& answer : std::exchange(answers_, {})) actions.emplace_back(std::move(answer));
  for (RepairAction& action : repairs) actions.emplace_back(std::move(action));
  if (change) actions.emplace_back(std::move(*change));
  if (!saving_ && now >= next_save_ && !is_saved()) actions.emplace_back(Save{saving_.emplace(memory())});
  return actions;
}

}  // namespace npuward::agent
