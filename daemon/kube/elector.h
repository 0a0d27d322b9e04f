#pragma once

#include "daemon/kube/client.h"
#include "recovery/kube/election.h"

namespace npuward::kube {

// Stands for election, and keeps the Lease once it has it. Give it a client of its own, so that no renewal
// waits behind other calls.
class Elector {
 public:
  struct Outlets {
    std::function<void()> on_elected;
    std::function<void(std::string why)> on_deposed;
  };
  Elector(EventLoop& loop, Client& client, const KubeSettings& settings, const std::string& identity,
          Outlets outlets);

  [[nodiscard]] bool leads() const { return election_.leads(loop_.now()); }
  [[nodiscard]] std::int64_t term() const { return election_.term(); }
  // Lets another take over at once. Call it only when nothing decides any more.
  void resign(const std::function<void()>& done);

 private:
  void read_lease(std::function<void(const Lease&)> use, std::function<void()> otherwise);
  void take_turn();
  void claim(const Election::Claim& claim);
  void rest();

  EventLoop& loop_;
  Client& client_;
  const KubeSettings& settings_;
  std::string identity_;
  Outlets outlets_;
  Election election_;
  std::string problem_;  // The last one, until a turn goes well.
  std::string holder_;
  Subscription step_;
  Subscription expiry_;
};

}  // namespace npuward::kube
