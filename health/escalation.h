#pragma once

// A site's levels, and the rules that make a fault worse when it lasts or comes back.

#include <vector>

#include "config/fault_rules.h"
#include "health/verdict.h"

namespace npuward {

inline constexpr std::string_view link_down_code = "81078603";

// A network fault never stops a job: a level that would only marks the chip's network unhealthy.
bool is_network_code(const FaultRules& rules, std::string_view code);
// The level that takes the place of the catalog's, if any.
std::optional<FaultLevel> site_level(const FaultRules& rules, std::string_view code);
// The level of a code that appears soon after the chip's link went down, if that is another.
std::optional<FaultLevel> level_after_link_down(std::string_view code);

struct CodeHistory {
  std::string code;
  bool present = false;
  Time since;  // The start of this episode, or of the clear spell.
  bool counted = false;
  bool follows_link_down = false;
  bool lasting = false;    // Its duration rule has fired.
  bool recurring = false;  // Its frequency rule has.
  std::vector<Time> episodes;
  NPUWARD_RECORD(CodeHistory, code, present, since, counted, follows_link_down, lasting, recurring, episodes)
};

struct Escalation {
  std::vector<CodeHistory> codes;
  NPUWARD_RECORD(Escalation, codes)

  // Takes a chip with its present faults, and leaves it with what the rules make of them. `counts` is false
  // while we are the cause, as in a reset.
  void apply(Time now, const FaultRules& rules, bool counts, ChipHealth& chip);
  // Lifts what frequency rules hold, and says whether there was any.
  bool release();
};

}  // namespace npuward
