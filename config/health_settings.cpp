#include "config/health_settings.h"

#include <algorithm>
#include <limits>

#include "config/settings_fields.h"
#include "config/text.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr int any_number = std::numeric_limits<int>::max();

// Each leaves the default where the key is absent.
void read(const Field& field, Duration& value) {
  if (field) value = field.duration(shortest_wait);
}
void read(const Field& field, bool& value) {
  if (field) value = field.as(parse_switch);
}
void read(const Field& field, FaultLevel& value) {
  if (field) value = field.as(parse_name<FaultLevel>);
}
void read(const Field& field, int& value, int least, int most) {
  if (field) value = field.integer(least, most);
}

// "" turns its source off.
std::string path_or(const Field& field, const fs::path& file, const std::string& usual) {
  if (!field) return usual;
  return field.word().empty() ? "" : read_path(field, file).lexically_normal().string();
}

void read_relapses(const Field& relapses, std::optional<FrequencyRule>& rule) {
  if (!rule) return;
  read(relapses["times"], rule->times, 1, 100);
  read(relapses["window"], rule->window);
  if (const Field release = relapses["releaseAfter"]) rule->release_after = release.duration(shortest_wait);
  bool enabled = true;
  read(relapses["enabled"], enabled);
  if (!enabled) rule.reset();
}

FaultRules read_faults(const Field& faults, const fs::path& file) {
  FaultRules rules = shipped_fault_rules();
  const auto include = [&](const Field& path, void (*read_rules)(const Field&, FaultRules&)) {
    if (!path) return;
    const auto loaded =
        read_settings_file(read_path(path, file), [&](const Field& root) { read_rules(root, rules); });
    if (!loaded) path.reject(loaded.error());
  };
  include(faults["codes"], read_fault_codes);
  include(faults["customization"], read_fault_customization);
  read_relapses(faults["relapses"], rules.relapses);
  return rules;
}

NetworkSettings read_network(const Field& network, const fs::path& file) {
  NetworkSettings settings{.hccn_tool = "/usr/local/Ascend/driver/tools/hccn_tool"};
  if (const Field tool = network["hccnTool"]) settings.hccn_tool = read_program(tool, file);
  if (const Field conf = network["conf"]) settings.conf = read_path(conf, file);
  read(network["interval"], settings.interval);
  read(network["flaps"], settings.flaps, 2, 100);
  read(network["flapWindow"], settings.flap_window);
  return settings;
}

TrendSettings read_trends(const Field& trends) {
  TrendSettings settings{.enabled = true};
  read(trends["enabled"], settings.enabled);
  read(trends["interval"], settings.interval);
  read(trends["hotC"], settings.hot_c, 30, 150);
  settings.cool_c = settings.hot_c - 10;
  read(trends["coolC"], settings.cool_c, 0, settings.hot_c - 1);
  read(trends["hotFor"], settings.hot_for);
  read(trends["correctedErrors"], settings.corrected_errors, 1, any_number);
  read(trends["retiredPages"], settings.retired_pages, 1, any_number);
  read(trends["eccWindow"], settings.ecc_window);
  return settings;
}

// An entry with the name of a shipped rule changes that rule.
void read_kernel_rule(const Field& entry, std::vector<KernelRule>& rules) {
  auto rule = std::ranges::find(rules, entry.key(), &KernelRule::name);
  const Field pattern = entry["pattern"];
  if (rule == rules.end()) {
    rule = rules.insert(rule, {.name = entry.key(), .pattern = pattern.as(Pattern::compile)});
  } else if (pattern) {
    rule->pattern = pattern.as(Pattern::compile);
  }
  read(entry["level"], rule->level);
  read(entry["times"], rule->times, 1, 1000);
  read(entry["window"], rule->window);
  if (const Field lasts = entry["lasts"]) {
    rule->lasts.reset();
    if (!same_word(lasts.text(), "untilReleased")) rule->lasts = lasts.duration(shortest_wait);
  }
}

DiskCheck read_disk(const Field& entry, const fs::path& file) {
  if (!entry.is_mapping()) return {.path = read_path(entry, file).lexically_normal()};
  DiskCheck disk{.path = read_path(entry["path"], file).lexically_normal()};
  read(entry["minFreeMb"], disk.min_free_mb, 0, any_number);
  read(entry["level"], disk.level);
  read(entry["interval"], disk.interval);
  read(entry["timeout"], disk.timeout);
  return disk;
}

ScriptCheck read_check(const Field& entry) {
  ScriptCheck check{.name = entry.key(), .command = read_word(entry["command"])};
  read(entry["warning"], check.warning);
  read(entry["critical"], check.critical);
  read(entry["times"], check.times, 1, 1000);
  read(entry["interval"], check.interval);
  read(entry["timeout"], check.timeout);
  return check;
}

HostSettings read_host(const Field& host, const fs::path& file, const fs::path& state_directory) {
  HostSettings settings{.kernel_log = path_or(host["kernelLog"], file, "/dev/kmsg"),
                        .kernel_rules = shipped_kernel_rules()};
  for (const Field& entry : host["kernelRules"].entries()) read_kernel_rule(entry, settings.kernel_rules);
  const Field disks = host["disks"];
  if (!disks) settings.disks.push_back({.path = state_directory});
  for (const Field& entry : disks.items()) {
    DiskCheck disk = read_disk(entry, file);
    if (std::ranges::count(settings.disks, disk.path, &DiskCheck::path) > 0)
      entry.reject("it is listed twice");
    settings.disks.push_back(std::move(disk));
  }
  for (const Field& entry : host["checks"].entries()) settings.checks.push_back(read_check(entry));
  return settings;
}

ResetSettings read_reset(const Field& reset) {
  ResetSettings settings;
  read(reset["enabled"], settings.enabled);
  read(reset["inBand"], settings.in_band);
  if (const Field size = reset["ringSize"]) settings.ring_size = size.integer(1, 256);
  read(reset["idleFor"], settings.idle_for);
  read(reset["attempts"], settings.attempts, 1, 100);
  read(reset["window"], settings.window);
  read(reset["timeout"], settings.timeout);
  return settings;
}

}  // namespace

// None stops a job: these lines do not say whose memory, device or task it was. Each pattern is anchored,
// since users choose the process names that other lines quote.
std::vector<KernelRule> shipped_kernel_rules() {
  const auto rule = [](const char* name, const char* pattern, FaultLevel level, Duration lasts) {
    return KernelRule{.name = name, .pattern = *Pattern::compile(pattern), .level = level, .lasts = lasts};
  };
  using enum FaultLevel;
  return {
      rule(
          "machineCheck",
          R"(^(mce: (\[Hardware Error\]: CPU [0-9]+: Machine Check Exception|Uncorrected hardware memory error))"
          R"(|EDAC MC[0-9]+: [0-9]+ UE |\{[0-9]+\}\[Hardware Error\]: event severity: fatal))",
          pre_separate_npu, 24h),
      rule("correctedMachineCheck",
           R"(^(mce: \[Hardware Error\]: Machine check events logged|EDAC MC[0-9]+: [0-9]+ CE ))", not_handle,
           1h),
      rule("pcieFatal",
           R"(^[^ ]+ [0-9a-f:.]+: (AER: )?PCIe Bus Error: severity=Uncorrect(ed|able) \(Fatal\))",
           pre_separate_npu, 1h),
      rule("pcieError", R"(^[^ ]+ [0-9a-f:.]+: (AER: )?PCIe Bus Error: severity=(Correct|[^ ]+ \(Non-Fatal))",
           not_handle, 1h),
      rule("outOfMemory", "^(Out of memory|Memory cgroup out of memory): Kill", not_handle, 10min),
      rule("hungTask", "^INFO: task .* blocked for more than [0-9]+ seconds", not_handle, 10min),
  };
}

HealthSettings read_health_settings(const Field& root, const fs::path& file,
                                    const fs::path& state_directory) {
  HealthSettings settings{
      .directory = fs::absolute(file).parent_path(),
      .faults = read_faults(root["faults"], file),
      .event_library = path_or(root["events"]["library"], file, "/usr/local/dcmi/libdcmi.so"),
      .network = read_network(root["network"], file),
      .trends = read_trends(root["trends"]),
      .host = read_host(root["host"], file, state_directory),
      .reset = read_reset(root["reset"])};
  read(root["observe"], settings.observe);
  if (const Field validation = root["validation"]) {
    settings.validation.command = read_word(validation["command"]);
    read(validation["timeout"], settings.validation.timeout);
  }
  return settings;
}

}  // namespace npuward
