#include "health/host_checks.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  ToolOutcome outcome{.output = std::string(input)};
  require_printable(judge_check(DiskCheck{}, outcome).fault.value_or(Fault{}).meaning);
  outcome.end = ToolOutcome::End::failed;
  for (const int status : {2, 3}) {
    outcome.exit_status = status;
    require_printable(judge_check(ScriptCheck{}, outcome).fault.value().meaning);
  }
}
