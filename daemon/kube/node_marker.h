#pragma once

#include "daemon/kube/client.h"
#include "recovery/kube/cluster_state.h"
#include "recovery/kube/node_marks.h"

namespace npuward::kube {

// Keeps each Node's condition and taint as marks_for() says.
class NodeMarker {
 public:
  using Announcer = std::function<void(const Reference&, const JobEvent&)>;
  NodeMarker(EventLoop& loop, Client& client, Announcer announce)
      : loop_(loop), client_(client), announce_(std::move(announce)), began_(loop.now()) {}

  void reconcile(controller::Fleet& fleet, const ClusterState& cluster);

 private:
  struct Write {
    std::string based_on;  // The Node's version.
    Time not_before;
    bool is_answered = false;
    Subscription call;
  };
  void write(const Node& object, Call call, const std::optional<JobEvent>& event);

  EventLoop& loop_;
  Client& client_;
  Announcer announce_;
  Time began_;
  std::map<std::string, Write> writes_;
};

}  // namespace npuward::kube
