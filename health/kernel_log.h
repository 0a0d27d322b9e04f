#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "config/health_settings.h"
#include "health/verdict.h"

namespace npuward {

// The message in a line of /dev/kmsg ("3,812,5140900,-;text"), if the kernel itself wrote it.
std::optional<std::string> parse_kernel_record(std::string_view line);

struct KernelMatches {
  std::vector<Time> recent;
  std::string evidence;  // The line that made it a fault. Empty until one has.
  Time last;
  NPUWARD_RECORD(KernelMatches, recent, evidence, last)
};

struct KernelFaults {
  std::map<std::string, KernelMatches> by_rule;
  NPUWARD_RECORD(KernelFaults, by_rule)

  void on_message(Time now, const std::vector<KernelRule>& rules, const std::string& message);
  void add_faults(Time now, const std::vector<KernelRule>& rules, std::vector<Fault>& faults);
  // Says whether there was any fault.
  bool release();
};

}  // namespace npuward
