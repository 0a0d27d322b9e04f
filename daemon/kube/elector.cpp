#include "daemon/kube/elector.h"

#include <spdlog/spdlog.h>

#include "daemon/kube/calls.h"
#include "daemon/kube/decode.h"

namespace npuward::kube {

Elector::Elector(EventLoop& loop, Client& client, const KubeSettings& settings, const std::string& identity,
                 Outlets outlets)
    : loop_(loop),
      client_(client),
      settings_(settings),
      identity_(identity),
      outlets_(std::move(outlets)),
      election_(identity, settings.lease_duration) {
  take_turn();
}

void Elector::read_lease(std::function<void(const Lease&)> use, std::function<void()> otherwise) {
  step_ = client_.send(
      {.path = lease_path(settings_)},
      [this, use = std::move(use), otherwise = std::move(otherwise)](const Response& response) {
        if (response.not_found()) return use({});
        const Result<Lease> lease = response.ok() ? decode<Lease>(response.body) : fail(response.problem);
        if (lease) return use(*lease);
        if (std::exchange(problem_, lease.error()) != problem_)
          spdlog::warn("cannot read the Lease: {}", problem_);
        otherwise();
      });
}

void Elector::rest() {
  step_ = loop_.after(election_.interval(), [this] { take_turn(); });
}

void Elector::take_turn() {
  const auto consider = [this](const Lease& lease) {
    if (const auto wanted = election_.consider(loop_.now(), lease)) return claim(*wanted);
    const std::string& holder = lease.spec.holder_identity;
    if (election_.is_deposed(loop_.now()))
      return outlets_.on_deposed("this controller has lost the Lease to " + holder);
    if (std::exchange(holder_, holder) != holder) spdlog::info("standing by, since {} leads", holder);
    problem_.clear();
    rest();
  };
  read_lease(consider, [this] { rest(); });
}

void Elector::claim(const Election::Claim& claim) {
  const Time sent = loop_.now();
  step_ = client_.send(claim_call(settings_, claim, identity_, sent),
                       [this, sent, claim](const Response& response) {
                         rest();
                         if (!response.ok() && !response.conflict() && problem_ != response.problem)
                           spdlog::warn("cannot write the Lease: {}", response.problem);
                         problem_ = response.problem;
                         if (!response.ok() || election_.is_deposed(loop_.now())) return;
                         election_.claim_succeeded(sent, claim);
                         expiry_ = loop_.at(election_.leads_until(), [this] {
                           outlets_.on_deposed("this controller could not renew the Lease in time" +
                                               (problem_.empty() ? "" : ": " + problem_));
                         });
                         if (!claim.is_renewal) outlets_.on_elected();
                       });
}

void Elector::resign(const std::function<void()>& done) {
  expiry_ = nullptr;
  const auto give_up = [this, done](const Lease& lease) {
    if (lease.spec.holder_identity != identity_) return done();
    step_ = client_.send(claim_call(settings_, {lease, term(), true}, "", loop_.now()),
                         [done](const Response&) { done(); });
  };
  read_lease(give_up, done);
}

}  // namespace npuward::kube
