#include "recovery/audit.h"

#include <fmt/format.h>

#include <ranges>

namespace npuward {
namespace {

constexpr std::size_t longest_action = 1024;

std::string full_name(const JobName& job) { return job.project + '/' + job.name; }
std::string with_reason(const std::string& action, const std::string& reason) {
  return reason.empty() ? action : action + ": " + reason;
}

// A request that is in neither list stops the build, so that none escapes the log.
template <class Question>
concept OnlyReads =
    boost::mp11::mp_contains<std::variant<GetJob, ListJobs, ListNodes, GetBreaker, ListProjects, ListEvents,
                                          ListAudit, ReadLog, GetRecording>,
                             Question>::value;

template <OnlyReads Question>
std::string describe_change(const Question& /*request*/) {
  return {};
}

std::string describe_change(const SubmitJob& request) {
  return "submit " + full_name({request.spec.project, request.spec.name});
}
std::string describe_change(const CancelJob& request) {
  return fmt::format("cancel {}{}", full_name(request.job), request.force ? " by force" : "");
}
std::string describe_change(const SetProcessRecovery& request) {
  return fmt::format("set process-recover-enable of {} to {}", full_name(request.job),
                     name_of(request.value));
}
std::string describe_change(const InjectDrill& request) {
  return fmt::format("drill {} on {} chip {} for {}", request.code, request.node,
                     static_cast<int>(request.chip), format_duration(request.lasts));
}
std::string describe_change(const HoldNode& request) {
  return with_reason(fmt::format("{} {}", name_of(request.kind), request.node), request.reason);
}
std::string describe_change(const FenceNode& request) {
  return with_reason("fence " + request.node, request.reason);
}
std::string describe_change(const ReleaseNode& request) { return "release " + request.node; }
std::string describe_change(const ReleaseIsolation& request) {
  return request.chip ? fmt::format("release {} chip {}", request.node, static_cast<int>(*request.chip))
                      : "release the host of " + request.node;
}
std::string describe_change(const ReportFaults& request) {
  std::vector<std::string> parts;
  for (const OutsideFault& fault : request.faults)
    parts.push_back(fmt::format("{} {} on {}", fault.clears ? "clear" : "report",
                                fault.id.empty() ? "all" : fault.id, fault.node));
  return fmt::format("faults: {}", fmt::join(parts, ", "));
}
std::string describe_change(const SetBreaker& request) {
  return request.paused ? "pause the breaker" : "resume the breaker";
}
std::string describe_change(const LabelNode& request) {
  std::string action = "label " + request.node;
  for (const auto& [key, value] : request.set) action += fmt::format(" {}={}", key, value);
  for (const std::string& key : request.remove) action += fmt::format(" {}-", key);
  return action;
}
std::string describe_change(const EditProject& request) {
  if (request.remove) return "delete project " + request.name;
  std::string action = "edit project " + request.name;
  if (request.quota) action += *request.quota < 0 ? ", no quota" : fmt::format(", quota {}", *request.quota);
  for (const std::string& member : request.add_members) action += ", add " + member;
  for (const std::string& member : request.remove_members) action += ", remove " + member;
  return action;
}
std::string describe_change(const SetSecret& request) {
  const std::string secret = full_name({request.project, request.name});
  return request.values.empty()
             ? "delete secret " + secret
             : fmt::format("set secret {}: {}", secret, fmt::join(request.values | std::views::keys, ", "));
}

}  // namespace

std::string audited_action(const Request& request) {
  return std::visit([](const auto& specific) { return describe_change(specific); }, request)
      .substr(0, longest_action);
}

}  // namespace npuward
