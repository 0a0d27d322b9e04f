#include "health/event_codes.h"

#include <algorithm>

namespace npuward {
namespace {

constexpr std::size_t codes_max = 128;
constexpr Duration one_off_lasts = 5s;
// Long enough for each of 16 chips to have had its turn at being queried. Readings then carry the code.
constexpr Duration raised_outranks_readings = 2min;
constexpr Duration recovered_outranks_readings = 30s;

}  // namespace

void EventCodes::on_event(Time now, const DeviceEvent& event) {
  const bool once = event.assertion == Assertion::once;
  const auto same = [&](const HeardCode& code) { return code.fault.code == event.fault.code; };
  const auto known = std::ranges::find_if(heard, same);
  if (once && known != heard.end() && known->raised && !known->once) return;
  std::erase_if(heard, same);
  if (heard.size() == codes_max) heard.erase(heard.begin());
  heard.push_back({event.fault, event.assertion != Assertion::recovered, once, now});
}

void EventCodes::on_reading(Time now, const std::vector<Fault>& polled) {
  std::erase_if(heard, [&](const HeardCode& code) {
    const bool is_polled = std::ranges::count(polled, code.fault.code, &Fault::code) > 0;
    if (code.raised) return !is_polled && now - code.at >= raised_outranks_readings;
    return !is_polled || now - code.at >= recovered_outranks_readings;
  });
}

void EventCodes::apply(Time now, std::vector<Fault>& faults) {
  std::erase_if(heard, [&](const HeardCode& code) { return code.once && now - code.at >= one_off_lasts; });
  for (const HeardCode& code : heard) {
    // An event has the code's own severity, where a reading has only the chip's.
    std::erase_if(faults, [&](const Fault& fault) { return fault.code == code.fault.code; });
    if (code.raised) faults.push_back(code.fault);
  }
}

}  // namespace npuward
