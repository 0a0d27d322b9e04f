#include "recovery/controller/chip_choice.h"

#include <algorithm>
#include <span>

namespace npuward::controller {
namespace {

using Ring = std::span<const ChipHealth* const>;

int id_of(const ChipHealth* chip) { return static_cast<int>(chip->physical_id); }
bool is_sound(const ChipHealth* chip) { return !is_degraded(chip->faults); }

std::vector<Ring> rings_of(const Chips& sorted, int ring_size) {
  std::vector<Ring> rings;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const int next_ring = (id_of(*first) / ring_size + 1) * ring_size;
    const auto last = std::ranges::lower_bound(first + 1, sorted.end(), next_ring, {}, id_of);
    rings.emplace_back(first, last);
    first = last;
  }
  return rings;
}

std::optional<ChipChoice> in_one_ring(const Layout& layout, int count, const std::vector<Ring>& rings) {
  std::optional<ChipChoice> best;
  for (const Ring ring : rings) {
    const int left = static_cast<int>(ring.size()) - count;
    const int waste = left + (layout.spares_pairs && left % 2 == 1 ? layout.ring_size : 0);
    if (left >= 0 && (!best || waste < best->waste)) best = {{ring.begin(), ring.begin() + count}, waste};
  }
  return best;
}

std::optional<ChipChoice> in_whole_rings(const Layout& layout, int count, const std::vector<Ring>& rings) {
  Chips chips;
  for (const Ring ring : rings) {
    if (std::ssize(ring) == layout.ring_size) chips.insert(chips.end(), ring.begin(), ring.end());
    if (std::ssize(chips) == count) return ChipChoice{std::move(chips)};
  }
  return std::nullopt;
}

// Between two rings of eight, a chip is wired only to the one at the same position.
std::optional<ChipChoice> in_facing_pairs(const Layout& layout, int count, const std::vector<Ring>& rings) {
  if (rings.size() < 2) return std::nullopt;
  Chips chips;
  for (const ChipHealth* chip : rings[0]) {
    const auto facing = std::ranges::find(rings[1], id_of(chip) + layout.ring_size, id_of);
    if (facing != rings[1].end()) chips.insert(chips.end(), {chip, *facing});
    if (std::ssize(chips) == count) return ChipChoice{std::move(chips)};
  }
  return std::nullopt;
}

using RingRule = std::optional<ChipChoice> (*)(const Layout&, int, const std::vector<Ring>&);

// Null if rings do not matter.
RingRule rule_for(const Layout* layout, int count) {
  if (layout == nullptr || layout->ring_size == 1 || count == 0) return nullptr;
  if (count <= layout->ring_size) return in_one_ring;
  if (count % layout->ring_size == 0) return in_whole_rings;
  return layout->ring_size == 8 ? in_facing_pairs : nullptr;
}

}  // namespace

bool is_degraded(const std::vector<Fault>& faults) {
  return std::ranges::find(faults, FaultLevel::sub_health, &Fault::level) != faults.end();
}

std::optional<ChipChoice> choose_chips(const Layout* layout, int count, Chips free) {
  if (std::ssize(free) < count) return std::nullopt;
  std::ranges::sort(free, {}, id_of);
  const bool all_sound = std::ranges::all_of(free, is_sound);
  const RingRule rule = rule_for(layout, count);
  if (rule == nullptr) {
    if (!all_sound) std::ranges::stable_partition(free, is_sound);
    free.resize(count);
    return ChipChoice{std::move(free)};
  }
  if (!all_sound) {
    Chips sound;
    std::ranges::copy_if(free, std::back_inserter(sound), is_sound);
    if (auto choice = rule(*layout, count, rings_of(sound, layout->ring_size))) return choice;
  }
  return rule(*layout, count, rings_of(free, layout->ring_size));
}

}  // namespace npuward::controller
