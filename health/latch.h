#pragma once

#include "config/record.h"

namespace npuward {

// Changes only after some readings in a row have asked for it.
struct Latch {
  bool on = false;
  int against = 0;
  NPUWARD_RECORD(Latch, on, against)

  void follow(bool reading, int needed = 2) {
    against = reading == on ? 0 : against + 1;
    if (against >= needed) *this = {.on = reading};
  }
};

}  // namespace npuward
