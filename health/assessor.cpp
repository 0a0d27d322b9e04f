#include "health/assessor.h"

#include <algorithm>

namespace npuward {

Assessor::Assessor(HealthSettings settings, std::vector<ChipHealth> last_read, HealthMemory memory)
    : reading_{.reason = "the agent has just started", .chips = std::move(last_read)},
      memory_(std::move(memory)) {
  for (ChipMemory& chip : memory_.chips) chip.trends.on_gap();
  configure(std::move(settings));
}

// A source that is gone could never clear its faults.
void Assessor::configure(HealthSettings settings) {
  settings_ = std::move(settings);
  std::set<std::string> checks;
  for (const DiskCheck& disk : settings_.host.disks) checks.insert(key_of(disk));
  for (const ScriptCheck& script : settings_.host.checks) checks.insert(key_of(script));
  std::erase_if(memory_.checks, [&](const auto& check) { return !checks.contains(check.first); });
  if (settings_.host.kernel_log.empty()) memory_.kernel = {};
  for (ChipMemory& chip : memory_.chips) {
    if (!settings_.trends.enabled) chip.trends = {};
    if (settings_.network.hccn_tool.empty()) chip.port = {};
  }
}

ChipMemory& Assessor::memory_of(ChipAddress address) {
  const auto found = std::ranges::find(memory_.chips, address, &ChipMemory::address);
  return found != memory_.chips.end() ? *found : memory_.chips.emplace_back(ChipMemory{.address = address});
}

void Assessor::on_reading(Time now, NodeHealth reading) {
  reading_ = std::move(reading);
  for (const ChipHealth& chip : reading_.chips) {
    ChipMemory& memory = memory_of(chip.address());
    const bool is_fresh = !probe_failed(reading_) && severity_of(chip.health);
    if (is_fresh) memory.events.on_reading(now, chip.faults);
    if (settings_.trends.enabled) {
      memory.trends.on_temperature(now, settings_.trends, is_fresh ? chip.temperature_c : std::nullopt);
    }
  }
}

void Assessor::on_evidence(Time now, const Evidence& evidence) {
  std::visit([&](const auto& specific) { on(now, specific); }, evidence);
}

void Assessor::on(Time now, const DeviceEvent& event) {
  const auto chip = std::ranges::find(reading_.chips, event.chip, &ChipHealth::logic_id);
  if (chip == reading_.chips.end() || excused_.contains(chip->address())) return;
  memory_of(chip->address()).events.on_event(now, event);
}

void Assessor::on(Time /*now*/, const HccnConf& conf) {
  for (const ChipHealth& chip : reading_.chips)
    memory_of(chip.address()).port.on_conf(conf, chip.physical_id);
}

void Assessor::on(Time /*now*/, const PortReading& reading) {
  const auto chip = std::ranges::find(reading_.chips, reading.port, &ChipHealth::physical_id);
  if (chip == reading_.chips.end() || excused_.contains(chip->address())) return;
  memory_of(chip->address()).port.on_reading(settings_.network, reading);
}

void Assessor::on(Time now, const EccReading& reading) {
  memory_of(reading.chip).trends.on_ecc(now, settings_.trends, reading.counts);
}

// A reset takes down the far ends of the ring's links too.
void Assessor::on(Time /*now*/, const LanesReading& reading) {
  if (excused_.empty()) memory_of(reading.chip).trends.on_lanes(reading.lanes);
}

void Assessor::on(Time now, const KernelMessage& message) {
  memory_.kernel.on_message(now, settings_.host.kernel_rules, message.text);
}

void Assessor::on(Time /*now*/, const CheckResult& result) { memory_.checks[result.check].on_result(result); }

void Assessor::excuse(std::set<ChipAddress> chips) {
  excused_ = std::move(chips);
  for (const ChipAddress address : excused_) memory_of(address).events = {};
}

bool Assessor::release(ChipAddress chip) {
  ChipMemory& memory = memory_of(chip);
  const bool was_recurring = memory.escalation.release();
  const bool had_relapsed = memory_.relapses.release(chip);
  return memory.trends.release() || was_recurring || had_relapsed;
}

NodeHealth Assessor::assess(Time now) {
  NodeHealth health = reading_;
  for (ChipHealth& chip : health.chips) {
    ChipMemory& memory = memory_of(chip.address());
    memory.events.apply(now, chip.faults);
    memory.port.add_faults(chip);
    memory.escalation.apply(now, settings_.faults, !excused_.contains(chip.address()), chip);
    memory.trends.add_faults(settings_.trends, chip.faults);
  }
  memory_.relapses.apply(now, settings_.faults, excused_, health.chips);
  memory_.kernel.add_faults(now, settings_.host.kernel_rules, health.faults);
  for (const auto& [name, check] : memory_.checks) {
    if (check.fault) health.faults.push_back(*check.fault);
    if (check.notice) health.faults.push_back(*check.notice);
  }
  return health == reading_ ? health : rejudge(std::move(health));
}

NodeHealth rejudge(NodeHealth reading) {
  const bool stays_unknown = probe_failed(reading);
  NodeHealth judged = judge_node(std::move(reading.chips), std::move(reading.faults));
  if (!stays_unknown) return judged;
  reading.chips = std::move(judged.chips);
  reading.faults = std::move(judged.faults);
  return reading;
}

}  // namespace npuward
