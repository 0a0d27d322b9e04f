#include "health/host_checks.h"

#include <fmt/core.h>

#include "health/text.h"

namespace npuward {
namespace {

using End = ToolOutcome::End;

CheckResult no_result(const std::string& check, const std::string& why) {
  return {.check = check,
          .fault = Fault{.meaning = fmt::format("{} gave no result: {}", check, text::printable(why))},
          .unknown = true};
}

// A plugin's first line, without the performance data that follows a bar.
std::string summary_of(const ToolOutcome& outcome) {
  const auto lines = text::lines(text::trim(outcome.output).empty() ? outcome.errors : outcome.output);
  return lines.empty() ? "" : ": " + text::printable(text::trim(lines[0].substr(0, lines[0].find('|'))));
}

}  // namespace

std::string key_of(const DiskCheck& disk) { return "disk " + disk.path; }
std::string key_of(const ScriptCheck& script) { return "check " + script.name; }

CheckResult judge_check(const DiskCheck& disk, const ToolOutcome& outcome) {
  const std::string check = key_of(disk);
  const auto wrong = [&](const std::string& condition) {
    return CheckResult{check, Fault{.level = disk.level, .meaning = check + ' ' + condition}, condition};
  };
  if (outcome.end == End::timed_out || outcome.end == End::blocked) {
    return wrong("does not answer; its mount may be stale");
  }
  if (outcome.end != End::succeeded) return no_result(check, outcome.detail);
  const auto words = text::words(outcome.output);
  if (words.size() > 1 && words[0] == "error") {
    return wrong("cannot be used: " + text::printable(text::span(words[1], words.back())));
  }
  const auto free_mb = words.size() == 4 ? text::number<std::int64_t>(words[1]) : std::nullopt;
  if (!free_mb) return no_result(check, "the answer is unreadable");
  if (words[3] == "0") return wrong("is read-only");
  if (words[2] == "0") return wrong("has no free inodes");
  if (*free_mb < disk.min_free_mb) return wrong(fmt::format("has less than {} MB free", disk.min_free_mb));
  return {.check = check};
}

CheckResult judge_check(const ScriptCheck& script, const ToolOutcome& outcome) {
  const std::string check = key_of(script);
  if (outcome.end == End::succeeded) return {.check = check};
  const bool is_warning = outcome.exit_status == 1;
  if (!is_warning && outcome.exit_status != 2) return no_result(check, outcome.detail + summary_of(outcome));
  const std::string condition = is_warning ? "WARNING" : "CRITICAL";
  return {.check = check,
          .fault = Fault{.level = is_warning ? script.warning : script.critical,
                         .meaning = fmt::format("{} is {}{}", check, condition, summary_of(outcome))},
          .condition = condition,
          .times = script.times};
}

void CheckState::on_result(const CheckResult& result) {
  if (result.unknown) {
    if (!notice) notice = result.fault;
    return;
  }
  notice.reset();
  if (!result.fault) {
    *this = {};
    return;
  }
  bad_in_a_row = std::min(bad_in_a_row + 1, result.times);
  const bool is_same = fault && condition == result.condition && fault->level == result.fault->level;
  if (bad_in_a_row < result.times || is_same) return;
  fault = result.fault;
  condition = result.condition;
}

}  // namespace npuward
