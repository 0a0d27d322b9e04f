#include "health/catalog.h"

#include <fmt/format.h>

#include <map>

#include "config/fault_rules.h"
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

const Entry* find_entry(std::string_view code) {
  static const auto entries = [] {
    std::map<CodeValue, Entry> by_value;
    for (const auto line : text::lines(shipped_catalog)) {
      auto fields = text::split(line, '\t');
      fields.resize(3);
      const auto value = code_value(fields[0]);
      const auto level = named<FaultLevel>(fields[1]);
      if (value && level) by_value.emplace(*value, Entry{fields[0], *level, fields[2]});
    }
    return by_value;
  }();
  const auto found = entries.find(code_value(code).value_or(0));
  return found == entries.end() ? nullptr : &found->second;
}

}  // namespace

Result<std::string> parse_fault_code(std::string_view text) {
  const auto value = code_value(text);
  if (!value) {
    return fail(
        fmt::format("\"{}\" is not a fault code; write it in hex, like 80E20207", text::printable(text)));
  }
  const Entry* entry = find_entry(text);
  return entry != nullptr ? std::string(entry->code) : fmt::format("{:08X}", *value);
}

std::optional<Fault> look_up_fault(std::string_view code) {
  const Entry* entry = find_entry(code);
  if (entry == nullptr) return std::nullopt;
  return Fault{
      .code = std::string(entry->code), .level = entry->level, .meaning = std::string(entry->meaning)};
}

}  // namespace npuward
