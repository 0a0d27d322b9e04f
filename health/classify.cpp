#include "health/classify.h"

#include <fmt/format.h>

#include <algorithm>

#include "health/catalog.h"

namespace npuward {
namespace {

Fault fault_without_code(Severity severity) {
  return {.level = severity == Severity::critical ? FaultLevel::separate_npu : FaultLevel::sub_health,
          .meaning = fmt::format("health is {}, with no error code", name_of(severity))};
}

Fault classify_code(Severity severity, const ErrorCode& error) {
  const Fault unlisted{
      .code = error.code,
      .level = severity > Severity::warning ? FaultLevel::separate_npu : FaultLevel::not_handle,
      .meaning =
          error.information.empty() ? "not in the catalog" : "not in the catalog: " + error.information};
  Fault fault = look_up_fault(error.code).value_or(unlisted);
  if (fault.meaning.empty()) fault.meaning = error.information;
  return fault;
}

}  // namespace

std::vector<Fault> classify(Severity severity, const std::vector<ErrorCode>& codes) {
  if (codes.empty() && severity != Severity::ok) return {fault_without_code(severity)};
  std::vector<Fault> faults;
  for (const ErrorCode& error : codes) {
    if (std::ranges::count(faults, error.code, &Fault::code) == 0) {
      faults.push_back(classify_code(severity, error));
    }
  }
  return faults;
}

std::vector<Fault> classify_without_codes(Severity severity, const ChipHealth& before) {
  const auto severity_before = severity_of(before.health);
  if (severity == severity_before && !before.faults.empty()) return before.faults;
  if (severity == Severity::ok) return {};
  // The old codes keep their old levels. They can explain a health that got better, but no other change.
  std::vector<Fault> faults = before.faults;
  const bool was_unexplained =
      std::erase_if(faults, [](const Fault& fault) { return fault.code.empty(); }) > 0;
  if (faults.empty() || was_unexplained || severity > severity_before) {
    faults.push_back(fault_without_code(severity));
  }
  return faults;
}

}  // namespace npuward
