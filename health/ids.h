#pragma once

#include <compare>

#include "config/record.h"

namespace npuward {

// Four numberings that agree on simple hosts and differ on others, so each is a type of its own.
enum class CardId : int {};      // npu-smi's "NPU ID": sparse, and sometimes large.
enum class ChipId : int {};      // Position within a card.
enum class LogicId : int {};     // The runtime's device number.
enum class PhysicalId : int {};  // The host's chip number.

// What identifies a chip on a node, also after others have vanished.
struct ChipAddress {
  CardId card{};
  ChipId chip{};
  auto operator<=>(const ChipAddress&) const = default;
  NPUWARD_RECORD(ChipAddress, card, chip)
};

}  // namespace npuward
