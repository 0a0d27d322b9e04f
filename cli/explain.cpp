#include "cli/explain.h"

#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "config/settings.h"
#include "health/catalog.h"
#include "health/escalation.h"
#include "health/public_fault.h"
#include "health/relapses.h"

namespace npuward {
namespace {

struct Options {
  std::string code;
  std::string config;
  Format format = Format::table;
};

std::string effect_of(FaultLevel level, bool resets) {
  switch (level) {
    case FaultLevel::not_handle:
      return "It is shown, and nothing is done.";
    case FaultLevel::sub_health:
      return "The job on the chip follows its subHealthyStrategy.";
    case FaultLevel::restart_request:
    case FaultLevel::restart_business:
      return "The job on the chip recovers in place if it may, or else moves. No new job gets the chip "
             "meanwhile.";
    case FaultLevel::free_restart_npu:
    case FaultLevel::pre_separate_npu:
      if (resets || level == FaultLevel::pre_separate_npu)
        return "The job on the chip goes on, and no new job gets the chip.";
      [[fallthrough]];
    case FaultLevel::restart_npu:
    case FaultLevel::separate_npu:
      return "The job on the chip moves, and no new job gets the chip.";
    default:
      return "The job on the chip moves, and the chip stays out after the fault has cleared.";
  }
}

std::string describe_frequency(const FrequencyRule& rule, std::string_view which) {
  return fmt::format("After {} {}episodes within {}, it is {} until {}.", rule.times, which,
                     format_duration(rule.window), name_of(rule.level),
                     rule.release_after ? "it has been clear for " + format_duration(*rule.release_after)
                                        : "an operator releases it");
}

std::vector<std::string> effects_of(const HealthSettings& settings, const Explanation& fault) {
  const FaultRules& rules = settings.faults;
  const bool is_network = is_network_code(rules, fault.code);
  const auto effect = [&](FaultLevel level) -> std::string {
    if (!is_network || !withholds_chip(level) || level == FaultLevel::manually_separate_npu) {
      return effect_of(level, settings.reset.enabled);
    }
    if (calls_for_reset(level)) return effect_of(FaultLevel::not_handle, false);
    return "The job on the chip goes on, and no new job of several replicas gets the chip.";
  };
  std::vector<std::string> effects{
      fault.level
          ? effect(*fault.level)
          : "It is SeparateNPU if the chip's health is Alarm or Critical, and otherwise NotHandleFault."};
  if (fault.level && calls_for_reset(*fault.level) && !is_network) {
    effects.push_back(settings.reset.enabled
                          ? fmt::format("The chip is reset once its ring has been idle for {}.",
                                        format_duration(settings.reset.idle_for))
                          : "A reset may clear it, but hot reset is off.");
  }
  const CodeValue value = *code_value(fault.code);
  if (const auto rule = rules.duration.find(value); rule != rules.duration.end()) {
    const auto& [timeout, recover, level] = rule->second;
    effects.push_back(fmt::format("After lasting {}, it is {} until it has been clear for {}. {}",
                                  format_duration(timeout), name_of(level), format_duration(recover),
                                  effect(level)));
  }
  if (const auto rule = rules.frequency.find(value); rule != rules.frequency.end()) {
    effects.push_back(describe_frequency(rule->second, rules.duration.contains(value) ? "such " : "") + ' ' +
                      effect(rule->second.level));
  }
  if (rules.relapses && fault.level && can_relapse(rules, fault.code, *fault.level)) {
    effects.push_back(describe_frequency(*rules.relapses, "") +
                      " An episode that it shares with another chip does not count.");
  }
  if (const auto level = level_after_link_down(fault.code)) {
    effects.push_back(fmt::format("Within 5m of the chip's link going down, it is {}. {}", name_of(*level),
                                  effect(*level)));
  }
  if (settings.observe) effects.emplace_back("This node only observes, so none of that is done.");
  return effects;
}

void fill(Page& page, const Explanation& fault) {
  page.fields({{"Code", fault.code},
               {"Meaning", fault.meaning.empty() ? "not known" : fault.meaning},
               {"Level", fault.level ? fmt::format("{}, from {}", name_of(*fault.level), fault.level_from)
                                     : "not listed"}});
  page.heading("What would happen");
  for (const std::string& effect : fault.effects) page.paragraph(effect, 2);
}

int explain(const Options& options) {
  const std::string file = options.config.empty() ? std::string(usual_agent_settings) : options.config;
  HealthSettings settings{.faults = shipped_fault_rules()};
  if (std::error_code error; !options.config.empty() || std::filesystem::exists(file, error)) {
    settings = or_exit(exit_usage, load_agent_settings(file)).health;
  }
  Explanation explanation{.code = options.code};
  if (const auto listed = look_up_fault(options.code)) {
    explanation = {options.code, listed->meaning, listed->level, "the catalog"};
  }
  if (const auto level = site_level(settings.faults, options.code)) {
    explanation.level = level;
    explanation.level_from = "faults.codes in " + file;
  }
  explanation.effects = effects_of(settings, explanation);
  if (const auto outside = outside_fault(options.code, std::nullopt); outside && !explanation.level) {
    explanation = {outside->code,
                   "a fault that another system reports",
                   outside->level,
                   "MindCluster's public codes",
                   {effect_of(outside->level, false)}};
  }
  report(options.format, explanation, fill);
  return 0;
}

}  // namespace

void add_explain(Command& root) {
  Command& command = root.subcommand("explain", "Tell what a fault code means, and what would happen");
  Options& options = command.runs(explain);
  command.argument("CODE", "In hex, such as 80E01801", into(options.code, parse_fault_code));
  command.option("--config", "FILE",
                 fmt::format("An agent's settings ({}, if it exists)", usual_agent_settings),
                 into(options.config));
  add_format_flag(command, options.format);
}

}  // namespace npuward
