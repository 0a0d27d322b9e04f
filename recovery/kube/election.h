#pragma once

// One of several controllers leads, by holding a Lease. No clock is compared with another's: a candidate
// waits until it has itself seen the Lease unchanged for its whole duration, and a leader gives up well
// before that.

#include "config/time.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

inline constexpr const char* term_annotation = "npuward.io/term";

class Election {
 public:
  // It is written over `replaces`, and only if that is still the Lease. With no version, it is created.
  struct Claim {
    Lease replaces;
    std::int64_t term = 0;
    bool is_renewal = false;
  };

  Election(std::string identity, Duration lease_duration)
      : identity_(std::move(identity)), duration_(lease_duration) {}

  // Takes the Lease as it was just read, empty if there is none.
  [[nodiscard]] std::optional<Claim> consider(Time now, const Lease& lease);
  void claim_succeeded(Time sent, const Claim& claim);

  [[nodiscard]] bool leads(Time now) const { return now < leads_until_; }
  // It is final: what a deposed leader has in memory is out of date.
  [[nodiscard]] bool is_deposed(Time now) const { return term_ != 0 && !leads(now); }
  [[nodiscard]] Time leads_until() const { return leads_until_; }
  // Greater than that of every earlier leader.
  [[nodiscard]] std::int64_t term() const { return term_; }
  [[nodiscard]] Duration interval() const { return duration_ / 8; }

 private:
  std::string identity_;
  Duration duration_;
  Lease::Spec seen_;
  Time seen_at_;
  Time leads_until_;
  std::int64_t term_ = 0;
};

}  // namespace npuward::kube
