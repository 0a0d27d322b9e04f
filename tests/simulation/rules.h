#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "config/record.h"

namespace npuward::simulation {

// The twelve of docs/architecture.md, in their order, and two more promises.
enum class Rule {
  training_outlives_us,
  unknown_is_unknown,
  one_charge,
  no_false_success,
  persist_then_send,
  one_live_copy,
  commits_hold,
  nothing_left_behind,
  all_is_bounded,
  breaker_holds,
  closed_by_default,
  all_is_explained,
  jobs_settle,
  recordings_replay
};
NPUWARD_NAMES(Rule, "training-outlives-us", "unknown-is-unknown", "one-charge", "no-false-success",
              "persist-then-send", "one-live-copy", "commits-hold", "nothing-left-behind", "all-is-bounded",
              "breaker-holds", "closed-by-default", "all-is-explained", "jobs-settle", "recordings-replay")

struct Violation : std::logic_error {
  Violation(Rule rule, std::string_view what)
      : std::logic_error(std::string(name_of(rule)).append(": ").append(what)) {}
};

inline void forbid(bool happened, Rule rule, std::string_view what) {
  if (happened) throw Violation(rule, what);
}

}  // namespace npuward::simulation
