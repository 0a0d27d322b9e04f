#pragma once

// The part of an agent's settings that SIGHUP reloads. As constructed, every source but npu-smi's table is
// off and no fault escalates; reading a file turns the defaults on.

#include <filesystem>
#include <string>
#include <vector>

#include "config/fault_rules.h"
#include "config/pattern.h"

namespace npuward {

struct NetworkSettings {
  std::string hccn_tool;  // Empty: off.
  std::string conf = "/etc/hccn.conf";
  Duration interval = 60s;
  int flaps = 3;
  Duration flap_window = 10min;
  bool operator==(const NetworkSettings&) const = default;
};

struct TrendSettings {
  bool enabled = false;
  Duration interval = 5min;  // Of the ECC and HCCS queries. Temperature comes with every reading.
  int hot_c = 95;
  int cool_c = 85;
  Duration hot_for = 1min;
  int corrected_errors = 1000;  // Growth within `ecc_window`, as is the next.
  int retired_pages = 8;
  Duration ecc_window = 24h;
  bool operator==(const TrendSettings&) const = default;
};

struct KernelRule {
  std::string name;
  Pattern pattern;
  FaultLevel level = FaultLevel::not_handle;
  int times = 1;
  Duration window = 1h;
  std::optional<Duration> lasts = 1h;  // After the last match. Absent: until it is released.
  bool operator==(const KernelRule&) const = default;
};

struct DiskCheck {
  std::string path;
  int min_free_mb = 100;
  FaultLevel level = FaultLevel::pre_separate_npu;
  Duration interval = 60s;
  Duration timeout = 30s;
  bool operator==(const DiskCheck&) const = default;
};

struct ScriptCheck {
  std::string name;
  std::string command;  // For /bin/sh.
  FaultLevel warning = FaultLevel::not_handle;
  FaultLevel critical = FaultLevel::pre_separate_npu;
  int times = 1;  // Bad results in a row that make a fault.
  Duration interval = 60s;
  Duration timeout = 30s;
  bool operator==(const ScriptCheck&) const = default;
};

struct HostSettings {
  std::string kernel_log;  // Empty: off.
  std::vector<KernelRule> kernel_rules;
  std::vector<DiskCheck> disks;
  std::vector<ScriptCheck> checks;
  bool operator==(const HostSettings&) const = default;
};

struct ResetSettings {
  bool enabled = false;
  bool in_band = false;
  std::optional<int> ring_size;
  Duration idle_for = 60s;
  int attempts = 3;  // For each chip within `window`.
  Duration window = 6h;
  Duration timeout = 3min;
  bool operator==(const ResetSettings&) const = default;
};

struct ValidationSettings {
  std::string command;  // For /bin/sh. Empty: none.
  Duration timeout = 10min;
  bool operator==(const ValidationSettings&) const = default;
};

struct HealthSettings {
  bool observe = false;
  std::filesystem::path directory = "/";  // Where commands run.
  FaultRules faults;
  std::string event_library;  // Empty: off.
  NetworkSettings network;
  TrendSettings trends;
  HostSettings host;
  ResetSettings reset;
  ValidationSettings validation;
  bool operator==(const HealthSettings&) const = default;
};

std::vector<KernelRule> shipped_kernel_rules();

HealthSettings read_health_settings(const Field& root, const std::filesystem::path& file,
                                    const std::filesystem::path& state_directory);

}  // namespace npuward
