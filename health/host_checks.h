#pragma once

// Disks and operators' scripts: checks that run at intervals, and find one thing wrong or nothing.

#include "config/health_settings.h"
#include "health/tool_outcome.h"
#include "health/verdict.h"

namespace npuward {

struct CheckResult {
  std::string check;
  std::optional<Fault> fault;
  std::string condition;  // Results with the same one are the same fault, whatever figures they quote.
  bool unknown = false;   // The check itself failed, and `fault` is only a notice of that.
  int times = 1;
};

std::string key_of(const DiskCheck& disk);
std::string key_of(const ScriptCheck& script);

// From what `npuward-sensor disk` printed: "space FREE_MB HAS_INODES IS_WRITABLE", or "error TEXT".
CheckResult judge_check(const DiskCheck& disk, const ToolOutcome& outcome);
// By Nagios's exit statuses: 0 OK, 1 WARNING, 2 CRITICAL, and anything else UNKNOWN.
CheckResult judge_check(const ScriptCheck& script, const ToolOutcome& outcome);

struct CheckState {
  std::optional<Fault> fault;
  std::string condition;
  std::optional<Fault> notice;
  int bad_in_a_row = 0;
  NPUWARD_RECORD(CheckState, fault, condition, notice, bad_in_a_row)

  void on_result(const CheckResult& result);
};

}  // namespace npuward
