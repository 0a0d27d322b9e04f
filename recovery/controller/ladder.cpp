#include "recovery/controller/ladder.h"

#include <algorithm>

namespace npuward::controller {

Rung first_rung(TroubleKind kind) {
  switch (kind) {
    case TroubleKind::device_error:
    case TroubleKind::peer_error:
      return Rung::retry;
    case TroubleKind::chip_upset:
    case TroubleKind::crash:
    case TroubleKind::hang:
      return Rung::recover_in_place;
    case TroubleKind::fatal:
      return Rung::exit;
    default:
      return Rung::recover;
  }
}

bool allows(const JobPolicy& policy, Rung rung) {
  return policy.process_recovery == ProcessRecovery::on &&
         std::ranges::find(policy.recover_strategy, rung) != policy.recover_strategy.end();
}

Choice choose_rung(const JobPolicy& policy, const Circumstances& circumstances) {
  Choice choice;
  for (const Rung rung : policy.recover_strategy) {
    if (rung < std::max(first_rung(circumstances.worst), circumstances.floor) || rung == Rung::exit ||
        !allows(policy, rung))
      continue;
    if (!circumstances.has_library && rung != Rung::dump) {
      choice.need_library.push_back(rung);
      continue;
    }
    const bool moves_replica = rung == Rung::recover || rung == Rung::elastic_training;
    if (moves_replica && !circumstances.can_replace_replica) continue;
    if (rung == Rung::dump && !circumstances.has_surviving_rank) continue;
    choice.rung = rung;
    break;
  }
  return choice;
}

}  // namespace npuward::controller
