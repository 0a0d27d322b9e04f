#pragma once

// The parts of libdcmi's binary interface that events need, as laid out on 64-bit Linux.

#include <array>
#include <cstddef>
#include <cstdint>

namespace npuward::dcmi {

// All zeros lets every event pass.
struct Filter {
  std::uint64_t flags;
  std::uint32_t event_id;
  std::uint8_t severity;
  std::uint8_t node_type;
  std::array<std::uint8_t, 32> reserved;
};
static_assert(sizeof(Filter) == 48);

struct Event {
  std::int32_t type;  // 0: a fault.
  alignas(8) std::uint32_t event_id;
  std::uint16_t logic_id;
  std::array<std::uint8_t, 4> node;
  std::uint8_t severity;
  std::uint8_t assertion;
  std::array<std::int32_t, 2> serials;
  std::uint64_t time;  // Its unit is disputed.
  std::array<char, 256> name;
  std::array<char, 64> rest;
};
static_assert(sizeof(Event) == 360 && offsetof(Event, severity) == 18 && offsetof(Event, name) == 40);

constexpr int every_device = -1;

using Callback = void (*)(Event*);
using Init = int (*)();
using Subscribe = int (*)(int card, int chip, Filter filter, Callback callback);
using SubscribeV2 = int (*)(int device, Filter filter, Callback callback);

}  // namespace npuward::dcmi
