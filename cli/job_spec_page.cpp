// The sections that show what a job asks for, which `validate` and `describe job` share.

#include <fmt/format.h>

#include <utility>

#include "cli/job_page.h"
#include "cli/report.h"
#include "config/stop_signal.h"
#include "health/text.h"

namespace npuward {
namespace {

std::string text_of(std::optional<Duration> duration) { return duration ? format_duration(*duration) : ""; }
std::string unless_zero(int number) { return number == 0 ? "" : std::to_string(number); }

std::string command_line(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& word : command) line.append(line.empty() ? "" : " ").append(shell_word(word));
  return line;
}

std::string shown_value(const Variable& variable) {
  if (variable.secret && variable.secret->key.empty())
    return fmt::format("(each key of the secret {})", variable.secret->name);
  if (variable.secret)
    return fmt::format("(the key {} of the secret {})", variable.secret->key, variable.secret->name);
  if (variable.field == PodField::hosts) return fmt::format("(the addresses of {})", variable.value);
  return variable.field ? fmt::format("(the replica's {})", name_of(*variable.field)) : variable.value;
}

std::string wanted_nodes(const Role& role) {
  std::vector<std::string> terms;
  for (const NodeTerm& term : role.node_affinity) {
    std::vector<std::string> parts;
    for (const auto& [key, test, values] : term)
      parts.push_back(
          fmt::format("{} {}{}{}", key, name_of(test), values.empty() ? "" : " ", fmt::join(values, ",")));
    terms.push_back(fmt::to_string(fmt::join(parts, " and ")));
  }
  const std::string selector = as_pairs(role.node_selector);
  return fmt::format("{}{}{}", selector, selector.empty() || terms.empty() ? "" : "; ",
                     fmt::join(terms, ", or "));
}

// A role's or a preparation step's.
template <class Program>
void add_program(Page& page, const Program& program, std::vector<Row> rows) {
  const std::string command = command_line(program.command);
  const char* name = "Command";
  for (const std::string_view line : text::split(command, '\n'))
    rows.push_back({std::exchange(name, ""), line});
  rows.push_back({"Directory", program.directory});
  for (const Variable& variable : program.variables)
    rows.push_back({"Variable", variable.name + '=' + shown_value(variable)});
  page.fields(std::move(rows), section_indent);
}

}  // namespace

void add_policy(Page& page, const JobPolicy& policy) {
  page.heading("Policy");
  page.fields(
      {{"fault-scheduling", name_of(policy.fault_scheduling)},
       {"subHealthyStrategy", name_of(policy.sub_healthy_strategy)},
       {"recover-strategy", fmt::to_string(fmt::join(names_in(policy.recover_strategy), ", "))},
       {"process-recover-enable", name_of(policy.process_recovery)},
       {"pod-rescheduling", policy.pod_rescheduling ? "on" : "off"},
       {"wait-reschedule-timeout", policy.wait_reschedule_timeout == JobPolicy{}.wait_reschedule_timeout
                                       ? ""
                                       : format_duration(policy.wait_reschedule_timeout)},
       {"fault-retry-times", policy.fault_retry_times},
       {"backoffLimit", unless_zero(policy.backoff_limit)},
       {"grace period", format_duration(policy.grace_period)},
       {"stop signal",
        policy.stop_signal == JobPolicy{}.stop_signal ? "" : stop_signal_name(policy.stop_signal)},
       {"successPolicy", policy.all_workers_must_succeed ? "AllWorkers" : ""},
       {"standby-replicas", unless_zero(policy.standby_replicas)},
       {"hang-timeout", text_of(policy.hang_timeout)},
       {"log-timeout", text_of(policy.log_timeout)},
       {"straggler-is-sub-healthy", policy.straggler_is_sub_healthy ? "on" : ""}},
      section_indent);
}

void add_compute(Page& page, const std::vector<Role>& roles, const Topology& topology,
                 const BatchOptions& batch) {
  page.heading("Compute");
  page.fields(
      {{"Queue", batch.queue},
       {"Priority", unless_zero(batch.priority)},
       {"Deadline", text_of(batch.deadline)},
       {"minAvailable", unless_zero(batch.min_available)},
       {"Layout", topology.layout},
       {"sp-block", unless_zero(topology.sp_block)},
       {"sp-fit", topology.prefers_idlest_super_pod ? "idlest" : ""},
       {"tor-affinity", topology.tor_affinity == TorAffinity::off ? "" : name_of(topology.tor_affinity)},
       {"Rank table", batch.rank_table ? "$RANK_TABLE_FILE" : ""}},
      section_indent);
  if (roles.empty()) return;
  std::vector<Row> rows;
  rows.reserve(roles.size());
  for (const Role& role : roles)
    rows.push_back({role.name, role.replicas, role.npus, name_of(role.restart_policy), wanted_nodes(role)});
  page.blank_line();
  page.table({"ROLE", "REPLICAS", "NPUS EACH", "RESTART", "NODE SELECTOR"}, std::move(rows), section_indent);
}

void add_containers(Page& page, const std::vector<Role>& roles, const BatchOptions& batch) {
  if (roles.empty()) {
    page.heading("Containers");
    return page.paragraph("Shown only to those who may control the job.", section_indent);
  }
  for (const Role& role : roles) {
    for (const Preparation& step : role.preparation) {
      page.heading(fmt::format("Init container {} of {}", step.name, role.name));
      add_program(page, step, {});
    }
    page.heading("Container of " + role.name);
    add_program(page, role,
                {{"Image", role.image},
                 {"Chips", role.chip_model},
                 {"On success", role.completes_job ? "the job is complete" : ""},
                 {"Inputs", as_pairs(batch.inputs)},
                 {"Outputs", as_pairs(batch.outputs)},
                 {"Log prefix", batch.log_prefix},
                 {"Identity", as_pairs(batch.identity)},
                 {"torchrun shim", batch.torchrun_shim ? "" : "off"}});
  }
}

}  // namespace npuward
