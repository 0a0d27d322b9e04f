#include "health/catalog.h"

#include <fmt/format.h>

#include <cstdint>
#include <map>

#include "health/text.h"

namespace npuward {
namespace {

constexpr const char* shipped_catalog =
#include "catalog.inc"
    ;

struct Entry {
  std::string_view code;
  FaultLevel level;
  std::string_view meaning;
};

// A few codes have nine digits.
std::optional<std::uint64_t> value_of(std::string_view code) { return text::number<std::uint64_t>(code, 16); }

const Entry* find_entry(std::string_view code) {
  static const auto entries = [] {
    std::map<std::uint64_t, Entry> by_value;
    for (const auto line : text::lines(shipped_catalog)) {
      auto fields = text::split(line, '\t');
      fields.resize(3);
      const auto value = value_of(fields[0]);
      const auto level = named<FaultLevel>(fields[1]);
      if (value && level) by_value.emplace(*value, Entry{fields[0], *level, fields[2]});
    }
    return by_value;
  }();
  const auto found = entries.find(value_of(code).value_or(0));
  return found == entries.end() ? nullptr : &found->second;
}

}  // namespace

Result<std::string> parse_fault_code(std::string_view text) {
  std::string_view digits = text::trim(text);
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
  const auto value = value_of(digits);
  if (!value || *value == 0) {
    return fail(
        fmt::format("\"{}\" is not a fault code; write it in hex, like 80E20207", text::printable(text)));
  }
  const Entry* entry = find_entry(digits);
  return entry != nullptr ? std::string(entry->code) : fmt::format("{:08X}", *value);
}

std::optional<Fault> look_up_fault(std::string_view code) {
  const Entry* entry = find_entry(code);
  if (entry == nullptr) return std::nullopt;
  return Fault{
      .code = std::string(entry->code), .level = entry->level, .meaning = std::string(entry->meaning)};
}

}  // namespace npuward
