#pragma once

// Squares one chip's events with its readings. Events are faster, but one may be lost; readings are complete,
// but may be older than the last event.

#include <vector>

#include "config/time.h"
#include "health/device_event.h"

namespace npuward {

struct HeardCode {
  Fault fault;
  bool raised = false;
  bool once = false;
  Time at;
  NPUWARD_RECORD(HeardCode, fault, raised, once, at)
};

struct EventCodes {
  std::vector<HeardCode> heard;
  NPUWARD_RECORD(EventCodes, heard)

  void on_event(Time now, const DeviceEvent& event);
  // Only for a reading in which the chip could be read.
  void on_reading(Time now, const std::vector<Fault>& polled);
  // Turns the faults last read into those of the present.
  void apply(Time now, std::vector<Fault>& faults);
};

}  // namespace npuward
