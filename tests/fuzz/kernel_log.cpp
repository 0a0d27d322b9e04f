#include "health/kernel_log.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  static const std::vector<KernelRule> rules = shipped_kernel_rules();
  const auto message = parse_kernel_record(input);
  if (!message) return;
  KernelFaults kernel;
  kernel.on_message(Time(), rules, *message);
  std::vector<Fault> faults;
  kernel.add_faults(Time(), rules, faults);
  for (const Fault& fault : faults) require_printable(fault.meaning);
}
