#include <fmt/format.h>

#include <algorithm>

#include "config/job_spec.h"
#include "config/stop_signal.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr std::size_t longest_name = 63;
constexpr std::size_t longest_file_name = 255;
constexpr std::size_t most_roles = 8;
constexpr int most_ranks_per_replica = 1024;
// Linux refuses a longer argument or variable.
constexpr std::size_t longest_argument = std::size_t{128} * 1024 - 1;
constexpr std::size_t most_role_bytes = std::size_t{1024} * 1024;

bool has_nul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

Result<> check_script_name(std::string_view name) {
  if (name.empty() || name.size() > longest_file_name || has_nul(name) ||
      name.find('/') != std::string::npos) {
    return fail(in_quotes(name) + " is not a script's name");
  }
  return {};
}

// A role's or a preparation step's.
template <class Program>
Result<> gather_arguments(const Program& program, std::vector<std::string>& texts) {
  texts.insert(texts.end(), program.command.begin(), program.command.end());
  texts.push_back(program.directory);
  for (const Variable& variable : program.variables) {
    if (auto named = check_variable_name(variable.name); !named) return named;
    texts.push_back(variable.name + '=' + variable.value);
    if (!variable.secret) continue;
    if (auto named = check_name(variable.secret->name); !named) return fail("secret " + named.error());
    texts.push_back(variable.secret->key);
  }
  return {};
}

// Of what goes to execve, or is stored with it.
Result<> check_sizes(const std::vector<std::string>& texts) {
  std::size_t total = 0;
  for (const std::string& text : texts) {
    if (has_nul(text)) return fail("a command, directory or variable holds a NUL character");
    if (text.size() > longest_argument) return fail(in_quotes(text) + " is over the limit of 128 KiB");
    total += text.size() + 1;
  }
  if (total > most_role_bytes) return fail("the command and variables are over the limit of 1 MiB");
  return {};
}

Result<> check_role(const Role& role, bool has_ranks) {
  if (role.replicas < 1 || role.replicas > most_replicas) {
    return fail(fmt::format("replicas must be 1 to {}", most_replicas));
  }
  if (role.npus < 0 || role.npus > most_npus_per_replica) {
    return fail(fmt::format("a replica can have 0 to {} NPUs", most_npus_per_replica));
  }
  if (has_ranks && !role.command.empty()) return fail("a job has ranks or a command, not both");
  if (!has_ranks && (role.command.empty() || role.command.front().empty()))
    return fail("a command is needed");
  std::vector<std::string> texts{role.image, role.chip_model};
  if (auto gathered = gather_arguments(role, texts); !gathered) return gathered;
  for (const Preparation& step : role.preparation) {
    if (step.command.empty() || step.command.front().empty())
      return fail("the init container " + in_quotes(step.name) + " needs a command");
    texts.push_back(step.name);
    if (auto gathered = gather_arguments(step, texts); !gathered) return gathered;
  }
  for (const Mount& mount : role.mounts) texts.push_back(mount.source + ':' + mount.target);
  for (const auto& [key, value] : role.node_selector) texts.push_back(fmt::format("{}={}", key, value));
  for (const NodeTerm& term : role.node_affinity) {
    for (const NodeRequirement& requirement : term)
      texts.push_back(fmt::format("{}={}", requirement.key, fmt::join(requirement.values, ",")));
  }
  return check_sizes(texts);
}

Result<> check_batch(const JobSpec& spec) {
  const BatchOptions& batch = spec.batch;
  if (auto named = check_name(batch.queue); !named) return fail("queue " + named.error());
  if (batch.min_available < 0 || batch.min_available > replica_count(spec))
    return fail("minAvailable must be 0 to the number of replicas");
  if (batch.deadline.value_or(1s) <= 0s) return fail("activeDeadlineSeconds must be above zero");
  if (spec.topology.sp_block < 0) return fail("sp-block cannot be negative");
  std::vector<std::string> texts{batch.log_prefix, spec.topology.layout};
  for (const Environment* variables : {&batch.inputs, &batch.outputs, &batch.identity}) {
    for (const auto& [name, value] : *variables) {
      if (auto named = check_variable_name(name); !named) return named;
      texts.push_back(fmt::format("{}={}", name, value));
    }
  }
  return check_sizes(texts);
}

Result<> check_ranks(const RankCommand& ranks, std::size_t roles) {
  if (roles != 1) return fail("a job of ranks has one role");
  if (ranks.arguments.empty()) return fail("the ranks have nothing to run");
  if (ranks.count < 1 || ranks.count > most_ranks_per_replica) {
    return fail(fmt::format("a replica can have 1 to {} ranks", most_ranks_per_replica));
  }
  return {};
}

Result<> check_policy(const JobPolicy& policy) {
  const auto& rungs = policy.recover_strategy;
  if (rungs.empty() || rungs.back() != Rung::exit ||
      std::ranges::adjacent_find(rungs, std::greater_equal()) != rungs.end()) {
    return fail("recover-strategy must be in ladder order, and end in exit");
  }
  if (policy.fault_retry_times < 0 || policy.fault_retry_times > most_retries) {
    return fail(fmt::format("fault-retry-times must be 0 to {}", most_retries));
  }
  if (stop_signal_name(policy.stop_signal).empty())
    return fail("the stop signal is not one that a script can save on");
  if (policy.backoff_limit < 0) return fail("backoffLimit cannot be negative");
  if (policy.standby_replicas < 0 || policy.standby_replicas > most_replicas) {
    return fail(fmt::format("standby-replicas must be 0 to {}", most_replicas));
  }
  if (policy.grace_period < 0s || policy.grace_period > longest_grace_period) {
    return fail("the grace period must be 0 to " + format_duration(longest_grace_period));
  }
  if (policy.wait_reschedule_timeout < 0s) return fail("wait-reschedule-timeout cannot be negative");
  if (policy.hang_timeout.value_or(1s) <= 0s || policy.log_timeout.value_or(1s) <= 0s) {
    return fail("hang-timeout and log-timeout must be above zero");
  }
  return {};
}

}  // namespace

Result<> check_name(std::string_view name) {
  const auto is_plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  const auto is_allowed = [&](char c) { return is_plain(c) || c == '-' || c == '.'; };
  if (!name.empty() && name.size() <= longest_name && is_plain(name.front()) && is_plain(name.back()) &&
      std::ranges::all_of(name, is_allowed)) {
    return {};
  }
  return fail(fmt::format(
      "{} is not a valid name; use up to {} lower-case letters and digits, with - or . between them",
      in_quotes(name), longest_name));
}

Result<> check_variable_name(std::string_view name) {
  if (name.empty() || has_nul(name) || name.find('=') != std::string_view::npos) {
    return fail(in_quotes(name) + " is not a variable's name");
  }
  return {};
}

Result<> check_job(const JobSpec& spec) {
  if (auto named = spec.ranks ? check_script_name(spec.name) : check_name(spec.name); !named) return named;
  if (auto named = check_name(spec.project); !named) return fail("project " + named.error());
  if (spec.roles.empty() || spec.roles.size() > most_roles) {
    return fail(fmt::format("a job has 1 to {} roles", most_roles));
  }
  for (const Role& role : spec.roles) {
    if (role.name.size() > longest_name || has_nul(role.name))
      return fail(in_quotes(role.name) + " is not a role's name");
    if (auto checked = check_role(role, spec.ranks.has_value()); !checked) {
      return fail(fmt::format("role {}: {}", role.name, checked.error()));
    }
  }
  if (replica_count(spec) > most_replicas)
    return fail(fmt::format("a job has at most {} replicas", most_replicas));
  if (spec.ranks) {
    if (auto checked = check_ranks(*spec.ranks, spec.roles.size()); !checked) return checked;
  }
  if (has_nul(spec.submitted_from) || spec.submitted_from.size() > longest_argument)
    return fail("the working directory is not a path");
  if (auto checked = check_batch(spec); !checked) return checked;
  return check_policy(spec.policy);
}

}  // namespace npuward
