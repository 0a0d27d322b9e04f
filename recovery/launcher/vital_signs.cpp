#include "recovery/launcher/vital_signs.h"

#include <ranges>

namespace npuward::launcher {
namespace {

constexpr Duration imports_settle_after = 5s;
constexpr Duration activity_memory = 20s;
// Above what idle polling threads use.
constexpr int active_cpu_percent = 5;
constexpr std::int64_t active_io_bytes = 32768;

}  // namespace

void VitalSigns::update(Time now, const std::vector<ProcessInfo>& processes) {
  std::map<int, Signs> current;
  for (const ProcessInfo& process : processes) {
    Signs signs{.last = process,
                .libraries_changed = now,
                .last_active = now,
                .has_had_handler = process.handles_sigterm};
    if (const auto known = signs_.find(process.pid); known != signs_.end()) {
      const Signs& before = known->second;
      if (process.library_kb == before.last.library_kb) signs.libraries_changed = before.libraries_changed;
      signs.has_had_handler |= before.has_had_handler && before.last.program == process.program;
      const bool active =
          process.waits_for_disk || process.io_bytes - before.last.io_bytes > active_io_bytes ||
          (process.cpu_time - before.last.cpu_time) * 100 > (now - updated_) * active_cpu_percent;
      if (!active) signs.last_active = before.last_active;
    }
    current.emplace(process.pid, std::move(signs));
  }
  for (const ProcessInfo& process : std::views::reverse(processes)) {
    if (const auto parent = current.find(process.parent); parent != current.end()) {
      parent->second.last_active = std::max(parent->second.last_active, current.at(process.pid).last_active);
    }
  }
  signs_ = std::move(current);
  updated_ = now;
}

bool VitalSigns::handles_sigterm(int pid) const {
  return signs_.contains(pid) && signs_.at(pid).has_had_handler;
}

bool VitalSigns::has_finished_importing(int pid) const {
  return signs_.contains(pid) && updated_ - signs_.at(pid).libraries_changed >= imports_settle_after;
}

bool VitalSigns::is_active(Time now, int pid) const {
  return signs_.contains(pid) && !is_suspended(pid) && now - signs_.at(pid).last_active < activity_memory;
}

bool VitalSigns::is_suspended(int pid) const { return signs_.contains(pid) && signs_.at(pid).last.suspended; }

}  // namespace npuward::launcher
