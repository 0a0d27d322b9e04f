#include "recovery/controller/troubles.h"

#include <fmt/core.h>

#include <algorithm>

#include "recovery/controller/hangs.h"
#include "recovery/controller/placement.h"
#include "recovery/controller/restraint.h"

namespace npuward::controller {
namespace {

// An uncorrectable error in HBM that the runtime can repair.
constexpr std::string_view repairable_code = "80E01801";

std::optional<TroubleKind> kind_of(const Fault& fault) {
  if (fault.level == FaultLevel::sub_health) return TroubleKind::sub_healthy;
  if (!interrupts_job(fault.level)) return std::nullopt;
  if (fault.code == repairable_code) return TroubleKind::device_error;
  return fault.level <= FaultLevel::restart_business ? TroubleKind::chip_upset : TroubleKind::chip_fault;
}

TroubleKind kind_of(FailureKind kind) {
  switch (kind) {
    case FailureKind::collective:
      return TroubleKind::peer_error;
    case FailureKind::device:
      return TroubleKind::device_error;
    case FailureKind::fatal:
    case FailureKind::start:
      return TroubleKind::fatal;
    case FailureKind::exception:
    case FailureKind::exit:
      return TroubleKind::crash;
    case FailureKind::shutdown:
    case FailureKind::vanished:
      return TroubleKind::node_lost;
    default:
      return TroubleKind::replica_failed;
  }
}

// With one rank for each chip, local rank N has the Nth. Otherwise any may use any.
std::vector<int> ranks_on_chip(const InstanceStatus& status, std::size_t position, std::size_t chips) {
  if (status.ranks.size() == chips) return {status.ranks[position].rank};
  std::vector<int> ranks;
  for (const RankStatus& rank : status.ranks) ranks.push_back(rank.rank);
  return ranks;
}

std::optional<Trouble> trouble_from(const Job& job, const InstanceRecord& instance, const Fault& fault) {
  const auto kind = kind_of(fault);
  if (!kind) return std::nullopt;
  const auto& all_imposed = job.node_of(instance).record.imposed;
  const auto imposed = std::ranges::find(all_imposed, fault, &ImposedFault::fault);
  return Trouble{.kind = *kind,
                 .instance = instance.id,
                 .node = instance.node,
                 .time = job.now,
                 .is_drill = fault.drill,
                 .actor = imposed == all_imposed.end() ? "" : imposed->actor,
                 .source = ToleratedFault{.code = fault.code}};
}

std::optional<Trouble> drain_of(const Job& job, const InstanceRecord& instance) {
  const auto& hold = job.node_of(instance).record.hold;
  if (!hold || hold->kind != HoldKind::drain) return std::nullopt;
  return Trouble{.kind = TroubleKind::drain,
                 .instance = instance.id,
                 .node = instance.node,
                 .cause = fmt::format("{} is being drained by {}{}{}", instance.node, hold->by,
                                      hold->reason.empty() ? "" : ": ", hold->reason),
                 .time = job.now,
                 .actor = hold->by};
}

void add_chip_troubles(Job& job, InstanceRecord& member, std::vector<Trouble>& troubles) {
  std::vector<ToleratedFault> still_there;
  for (Trouble& trouble : chip_troubles(job, member)) {
    const auto tolerated = std::ranges::find_if(member.tolerated, [&](const ToleratedFault& fault) {
      return trouble.source && fault.chip == trouble.source->chip && fault.code == trouble.source->code;
    });
    if (tolerated != member.tolerated.end()) {
      still_there.push_back(*tolerated);
      if (!job.reached(tolerated->until)) continue;
      trouble.kind = TroubleKind::chip_fault;
      trouble.cause += ", which recovery in place did not clear";
    }
    troubles.push_back(std::move(trouble));
  }
  member.tolerated = std::move(still_there);
}

void add_failures(const Job& job, const InstanceRecord& member, std::vector<Trouble>& troubles) {
  for (const Failure& failure : job.last_status(member).failures) {
    const TroubleKind kind = kind_of(failure.kind);
    // A new generation puts ranks right, but not a command or a launcher.
    if (failure.kind <= FailureKind::exit && failure.generation != job.record.generation.number) continue;
    troubles.push_back({.kind = kind,
                        .instance = member.id,
                        .node = member.node,
                        .ranks = failure.rank ? std::vector{*failure.rank} : std::vector<int>{},
                        .cause = fmt::format("{}: {}", member.node, failure.summary),
                        .evidence = failure.evidence,
                        .time = failure.time,
                        .by_exception = failure.kind == FailureKind::exception,
                        .exit_code = failure.exit_code,
                        .ranks_are_saving = failure.kind == FailureKind::shutdown});
  }
}

}  // namespace

std::vector<Trouble> urgent(std::vector<Trouble> troubles) {
  std::erase_if(troubles, [](const Trouble& trouble) { return can_wait(trouble.kind); });
  return troubles;
}

Trouble loss_of(const Job& job, const InstanceRecord& member) {
  const Node& node = job.node_of(member);
  Trouble loss{.kind = TroubleKind::node_lost,
               .instance = member.id,
               .node = member.node,
               .cause = fmt::format("{} is lost: {}", member.node, node.silence.cause),
               .time = job.now};
  if (const auto& fence = node.record.fence; fence && job.is_fenced(member)) {
    loss.cause = fmt::format("{} is lost: fenced by {}{}{}", member.node, fence->by,
                             fence->reason.empty() ? "" : ", since ", fence->reason);
    loss.actor = fence->by;
  }
  return loss;
}

std::vector<Trouble> chip_troubles(const Job& job, const InstanceRecord& instance) {
  const Node& node = job.node_of(instance);
  std::vector<Trouble> troubles;
  for (std::size_t position = 0; position < instance.chips.size(); ++position) {
    const ChipHealth* chip = node.chip_at(instance.chips[position].address);
    if (chip == nullptr) continue;
    for (const Fault& fault : chip->faults) {
      auto trouble = trouble_from(job, instance, fault);
      if (!trouble) continue;
      trouble->ranks = ranks_on_chip(job.last_status(instance), position, instance.chips.size());
      trouble->cause = instance.node + ' ' + describe_fault(*chip, fault);
      trouble->source = {chip->address(), fault.code};
      troubles.push_back(std::move(*trouble));
    }
  }
  for (const Fault& fault : node.health.faults) {
    auto trouble = trouble_from(job, instance, fault);
    if (!trouble) continue;
    if (trouble->kind != TroubleKind::sub_healthy) trouble->kind = TroubleKind::chip_fault;
    trouble->cause = instance.node + ": " + describe_fault(fault);
    troubles.push_back(std::move(*trouble));
  }
  return troubles;
}

bool is_fit(const Job& job, const InstanceRecord& instance) {
  if (job.is_silent(instance) || job.is_fenced(instance) ||
      job.last_status(instance).phase >= InstancePhase::stuck || drain_of(job, instance))
    return false;
  const bool is_sound = std::ranges::all_of(chip_troubles(job, instance), [&](const Trouble& trouble) {
    return trouble.kind == TroubleKind::sub_healthy && !avoids_sub_health(job.policy);
  });
  return is_sound || faults_are_held(job, instance);
}

std::vector<Trouble> find_troubles(Job& job) {
  std::vector<Trouble> troubles;
  for (InstanceRecord* member : job.members()) {
    if (job.has_succeeded(*member)) continue;
    const Node& node = job.node_of(*member);
    if (node.contact == Contact::silent || job.is_fenced(*member)) {
      troubles.push_back(loss_of(job, *member));
    } else if (node.contact == Contact::heard) {
      add_chip_troubles(job, *member, troubles);
      add_failures(job, *member, troubles);
      if (auto drain = drain_of(job, *member)) troubles.push_back(std::move(*drain));
    }
  }
  std::ranges::move(find_hang(job), std::back_inserter(troubles));
  restrain(job, troubles);
  // Among failures of processes, the first is the culprit.
  std::ranges::stable_sort(troubles, {}, [](const Trouble& trouble) {
    return std::pair(trouble.kind == TroubleKind::replica_failed ? TroubleKind::crash : trouble.kind,
                     trouble.time);
  });
  return troubles;
}

}  // namespace npuward::controller
