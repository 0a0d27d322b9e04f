#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "daemon/io/event_loop.h"
#include "health/tool_outcome.h"

namespace npuward {

// Runs one vendor tool, which may hang, flood its output, leave children behind or be impossible to kill.
// Calls may overlap. Destroying the runner kills what it started, and ends the callbacks.
class ToolRunner {
 public:
  static constexpr std::size_t output_bytes_max = 1U << 20U;

  ToolRunner(EventLoop& loop, std::string program);
  ~ToolRunner();

  // `done` is called exactly once, later. While an earlier call outlives its SIGKILL, nothing is started.
  void run(std::vector<std::string> arguments, Duration timeout,
           std::function<void(const ToolOutcome&)> done);

 private:
  class Call;
  EventLoop& loop_;
  std::string program_;
  std::list<Call> calls_;
};

}  // namespace npuward
