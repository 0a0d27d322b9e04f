#pragma once

#include "recovery/launcher/events.h"

namespace npuward::launcher {

// Tells the trainer library, by number.
inline constexpr std::string_view stop_signal_variable = "NPUWARD_STOP_SIGNAL";

struct RankLayout {
  int first = 0;
  int world_size = 0;
};
RankLayout rank_layout(const InstanceOrder& order, const RankCommand& command);

// The variables that torchrun would give this rank, and ours.
Environment rank_environment(const Context& context, const RankCommand& command, int local_rank);

// Whether an interpreter started for one command can stand in for the other.
bool is_interchangeable(RankCommand one, RankCommand other);

}  // namespace npuward::launcher
