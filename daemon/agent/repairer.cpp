#include "daemon/agent/repairer.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "daemon/agent/prober.h"
#include "recovery/overloaded.h"

namespace npuward {

void Repairer::perform(const HealthSettings& settings, const agent::RepairAction& action) {
  const auto reset = [&](const agent::ResetChip& order) {
    auto arguments = about_chip({"set", "-t", "reset"}, order.chip, is_addressed_by_card(order.chip));
    if (order.in_band) arguments.insert(arguments.end(), {"-m", "1"});
    // Cards of two chips ask twice. The answers cannot wait for the questions, which sit in npu-smi's buffer.
    npu_smi_.run(std::move(arguments), settings.reset.timeout, done_, "y\ny\n");
  };
  const auto validate = [&](const agent::Validate& order) {
    std::vector<int> ids;
    for (const LogicId chip : order.chips) ids.push_back(static_cast<int>(chip));
    spdlog::info("validating chips {}", fmt::join(ids, ","));
    const std::string command = fmt::format("export ASCEND_RT_VISIBLE_DEVICES={}\n{}", fmt::join(ids, ","),
                                            settings.validation.command);
    shell_.run(shell_arguments(settings.directory, command), settings.validation.timeout, done_);
  };
  std::visit(Overloaded{reset, validate,
                        [&](const agent::ListProcesses&) { npu_smi_.run({"info"}, timeout_, done_); },
                        [](const agent::Note& note) { spdlog::warn("{}", note.text); }},
             action);
}

}  // namespace npuward
