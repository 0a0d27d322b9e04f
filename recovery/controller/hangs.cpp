#include "recovery/controller/hangs.h"

#include <fmt/core.h>

namespace npuward::controller {
namespace {

constexpr std::size_t evidence_limit = 65536;

struct Survey {
  Duration timeout{};
  std::vector<Trouble> culprits;  // One for each replica that has any.
  std::vector<int> blamed;
  std::vector<int> computing;
  std::map<std::string, std::vector<int>> ranks_by_stack;
};

void add_member(Survey& survey, const InstanceRecord& member, const InstanceStatus& status) {
  Trouble trouble{.kind = TroubleKind::hang, .instance = member.id, .node = member.node};
  for (const RankStatus& rank : status.ranks) {
    if (rank.standstill) {
      survey.ranks_by_stack[rank.standstill->stack].push_back(rank.rank);
      if (rank.standstill->computing) survey.computing.push_back(rank.rank);
      if (rank.standstill->waits_for_peers) continue;
      trouble.ranks.push_back(rank.rank);
      survey.blamed.push_back(rank.rank);
    }
  }
  if (!trouble.ranks.empty()) survey.culprits.push_back(std::move(trouble));
}

std::optional<Survey> survey_members(const Job& job) {
  std::optional<Survey> survey;
  for (const InstanceRecord* member : job.members()) {
    if (job.is_silent(*member) || job.has_succeeded(*member)) continue;
    const InstanceStatus* status = job.fresh_status(*member);
    if (status == nullptr || !status->stalled_for) return std::nullopt;
    if (!survey) survey.emplace();
    survey->timeout = *status->stalled_for;
    add_member(*survey, *member, *status);
  }
  return survey;
}

}  // namespace

std::vector<Trouble> find_hang(Job& job) {
  auto survey = survey_members(job);
  if (!survey) return {};
  const auto step = job.step();
  std::string cause =
      step ? fmt::format("no progress for {} after step {}", format_duration(survey->timeout), *step)
           : "no output for " + format_duration(survey->timeout);
  if (!job.policy.hang_timeout && !survey->computing.empty()) {
    if (job.first_time(fmt::format("slow step {}", step.value_or(0)))) {
      job.warn("SlowStep", fmt::format("{}; left alone, as {} is still working", cause,
                                       describe_ranks(survey->computing)));
    }
    return {};
  }

  std::size_t ranks = 0;
  std::string evidence;
  for (const auto& [stack, sharing] : survey->ranks_by_stack) {
    ranks += sharing.size();
    if (evidence.size() < evidence_limit)
      evidence += fmt::format("{}:\n{}\n", describe_ranks(sharing), stack);
  }
  if (!survey->blamed.empty() && survey->blamed.size() < ranks)
    cause += ": the others wait for " + describe_ranks(survey->blamed);
  if (survey->culprits.empty()) survey->culprits.push_back({.kind = TroubleKind::hang});
  for (Trouble& trouble : survey->culprits) {
    trouble.cause = cause;
    trouble.time = job.now;
  }
  survey->culprits.front().evidence = std::move(evidence);
  return std::move(survey->culprits);
}

}  // namespace npuward::controller
