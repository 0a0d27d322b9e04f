#pragma once

#include "config/record.h"

namespace npuward {

// MindCluster's levels, least severe first.
enum class FaultLevel {
  not_handle,
  sub_health,
  restart_request,
  restart_business,
  free_restart_npu,
  restart_npu,
  pre_separate_npu,
  separate_npu,
  manually_separate_npu
};
NPUWARD_NAMES(FaultLevel, "NotHandleFault", "SubHealthFault", "RestartRequest", "RestartBusiness",
              "FreeRestartNPU", "RestartNPU", "PreSeparateNPU", "SeparateNPU", "ManuallySeparateNPU")

// No new job may have the chip.
constexpr bool withholds_chip(FaultLevel level) { return level > FaultLevel::sub_health; }
// The job that has the chip cannot go on as it is.
constexpr bool interrupts_job(FaultLevel level) {
  return withholds_chip(level) && level != FaultLevel::pre_separate_npu;
}
constexpr bool calls_for_reset(FaultLevel level) {
  return withholds_chip(level) && level <= FaultLevel::restart_npu;
}

}  // namespace npuward
