#pragma once

#include <memory>

#include "daemon/io/event_loop.h"
#include "daemon/run/local_run.h"
#include "recovery/node_messages.h"

namespace npuward {

// One node's way to the run's controller.
class RunLink {
 public:
  struct Callbacks {
    std::function<void(ToAgent)> to_agent;
    std::function<void()> on_connected;
    std::function<void(const JobEvent&)> on_event;
    std::function<void(const std::string&)> on_news;
    std::function<void(std::string why)> on_fatal;
  };
  virtual ~RunLink() = default;

  virtual void send(FromAgent message) = 0;
  virtual void ask(Request request, std::function<void(Reply)> answer) = 0;
  // Whether other nodes have yet to learn how the job ended.
  [[nodiscard]] virtual bool is_needed() const = 0;
};

// The label under which a node gives its name: they all hold the same key.
inline const std::string run_name_label = "npuward.io/run-name";

// Hosts the controller, and submits the job once the nodes have gathered. Fails if it cannot listen.
Result<std::unique_ptr<RunLink>> host_run(EventLoop& loop, const RunPlan& plan, const std::string& node,
                                          const RunLink::Callbacks& callbacks);
Result<std::unique_ptr<RunLink>> join_run(EventLoop& loop, const Gathering& gathering,
                                          const RunLink::Callbacks& callbacks);

}  // namespace npuward
