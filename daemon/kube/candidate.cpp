#include "daemon/kube/candidate.h"

#include <spdlog/spdlog.h>

#include <random>

#include "daemon/kube/calls.h"

namespace npuward::kube {
namespace {

// Only a Volcano with MindCluster's plugin keeps this.
constexpr const char* rescheduler_notes =
    "/api/v1/namespaces/volcano-system/configmaps?fieldSelector=metadata.name%3Dvcjob-fault-npu-cm";

// No two containers of one pod run at once, so one that is restarted need not wait for its own old Lease.
std::string own_identity() {
  if (const char* pod = std::getenv("NPUWARD_POD_NAME")) return pod;
  return fmt::format("{}-{:08x}", host_name(), std::random_device()());
}

}  // namespace

Result<Candidate::Clients> Candidate::open_clients(EventLoop& loop, const KubeSettings& settings) {
  Clients clients;
  const auto open = [&](std::unique_ptr<Client>& client, const Client::Limits& limits) {
    return Client::open(loop, settings.credentials, limits).map([&](std::unique_ptr<Client>&& opened) {
      client = std::move(opened);
    });
  };
  return open(clients.lease, {.connections = 2, .timeout = settings.lease_duration / 3, .retries = 0})
      .and_then([&] { return open(clients.records, {}); })
      .and_then([&] { return open(clients.objects, {.connections = 8}); })
      .and_then([&] { return open(clients.events, {.connections = 1, .waiting = 1000}); })
      .map([&] { return std::move(clients); });
}

Candidate::Candidate(EventLoop& loop, const KubeSettings& settings, Clients clients, Elector::Outlets outlets)
    : loop_(loop),
      settings_(settings),
      clients_(std::move(clients)),
      outlets_(std::move(outlets)),
      pods_(loop, *clients_.objects, "/api/v1/pods",
            {[this](const std::string& key, const Pod* pod) { cluster_.set_pod(key, pod); },
             [this] { stand_once_current(); }}),
      nodes_(loop, *clients_.objects, "/api/v1/nodes",
             {[this](const std::string& name, const Node* node) { cluster_.set_node(name, node); },
              [this] { stand_once_current(); }}),
      rescheduler_notes_(loop, *clients_.objects, rescheduler_notes,
                         {[](auto&&...) {}, [this] { stand_once_current(); }}) {}

void Candidate::stand_once_current() {
  if (!elector_ && is_current())
    elector_.emplace(loop_, *clients_.lease, settings_, own_identity(), outlets_);
}

bool Candidate::is_current() const {
  return pods_.is_current() && nodes_.is_current() && rescheduler_notes_.is_current();
}

bool Candidate::sees_mind_cluster() const {
  return cluster_.runs_clusterd() || !rescheduler_notes_.objects().empty();
}

void Candidate::post_event(const Reference& about, const JobEvent& event) const {
  clients_.events->send_detached(event_call(about, event), [](const Response& response) {
    if (!response.ok()) spdlog::warn("cannot post an Event: {}", response.problem);
  });
}

void Candidate::resign() {
  if (!leads()) return;
  elector_->resign([this] { loop_.stop(); });
  const Subscription patience = loop_.after(5s, [this] { loop_.stop(); });
  loop_.run();
}

}  // namespace npuward::kube
