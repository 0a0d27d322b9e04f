#include "health/device_event.h"

#include "health/catalog.h"
#include "health/classify.h"
#include "health/text.h"

namespace npuward {

std::optional<DeviceEvent> parse_device_event(std::string_view line) {
  constexpr std::size_t name_starts = 5;
  const auto words = text::words(line);
  if (words.size() < name_starts || words[0] != "event") return std::nullopt;
  const auto chip = text::id<LogicId>(words[1]);
  const auto code = parse_fault_code(words[2]);
  const auto severity = text::id<Severity>(words[3]);
  const auto assertion = text::id<Assertion>(words[4]);
  if (!chip || !code || !severity || !assertion || *assertion > Assertion::once) return std::nullopt;
  ErrorCode error{.code = *code};
  if (words.size() > name_starts)
    error.information = text::printable(text::span(words[name_starts], words.back()));
  return DeviceEvent{*chip, *assertion, classify(std::min(*severity, Severity::critical), {error}).front()};
}

}  // namespace npuward
