#include "recovery/kube/election.h"

#include <cstdlib>
#include <utility>

namespace npuward::kube {

std::optional<Election::Claim> Election::consider(Time now, const Lease& lease) {
  if (is_deposed(now)) return std::nullopt;
  const std::string& holder = lease.spec.holder_identity;
  if (leads(now)) {
    if (holder == identity_ || holder.empty()) return Claim{lease, term_, true};
    leads_until_ = now;
    return std::nullopt;
  }
  // A Lease that has been deleted still has its holder, who will make it again.
  const bool exists = !lease.metadata.resource_version.empty();
  if (exists && std::exchange(seen_, lease.spec) != lease.spec) seen_at_ = now;
  const bool is_taken = !seen_.holder_identity.empty() && seen_.holder_identity != identity_;
  if (is_taken && now < seen_at_ + 1s * seen_.lease_duration_seconds) return std::nullopt;

  const auto& annotations = lease.metadata.annotations;
  const std::int64_t last = annotations.contains(term_annotation)
                                ? std::strtoll(annotations.at(term_annotation).c_str(), nullptr, 10)
                                : 0;
  // The clock keeps terms growing even if the Lease is lost.
  return Claim{lease,
               std::max<std::int64_t>(std::min(last, INT64_MAX - 1) + 1, now.time_since_epoch() / 1ms)};
}

void Election::claim_succeeded(Time sent, const Claim& claim) {
  term_ = claim.term;
  leads_until_ = sent + duration_ * 2 / 3;
}

}  // namespace npuward::kube
