#pragma once

#include "recovery/controller/troubles.h"

namespace npuward::controller {

// What the rungs depend on, besides the job's policy.
struct Circumstances {
  TroubleKind worst = TroubleKind::crash;  // The trouble that needs the lowest rung.
  bool has_library = false;
  bool can_replace_replica =
      false;  // The faulty replicas are known, others remain, and a new one could join them.
  bool has_surviving_rank = false;
  Rung floor = Rung::retry;
};

struct Choice {
  Rung rung = Rung::exit;
  std::vector<Rung> need_library;  // Allowed, and passed over for lack of it.
};

Rung first_rung(TroubleKind kind);
bool allows(const JobPolicy& policy, Rung rung);
// The highest rung that suits the trouble, is allowed and is possible.
Choice choose_rung(const JobPolicy& policy, const Circumstances& circumstances);

}  // namespace npuward::controller
