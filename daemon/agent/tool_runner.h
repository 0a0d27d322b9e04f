#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "daemon/io/event_loop.h"
#include "health/tool_outcome.h"

namespace npuward {

class Process;

inline constexpr const char* shell = "/bin/sh";
// For an operator's command. The shell enters the folder and finds the program, since either may hang.
std::vector<std::string> shell_arguments(const std::string& directory, const std::string& command);

// Kills a child that leads its own process group, and waits a moment at most, so that it leaves no zombie.
void kill_and_collect(const Process& child, int wait_ms = 100);

// Runs one vendor tool, which may hang, flood its output, leave children behind or be impossible to kill.
// Calls may overlap. Destroying the runner kills what it started, and ends the callbacks.
class ToolRunner {
 public:
  static constexpr std::size_t output_bytes_max = 1U << 20U;

  ToolRunner(EventLoop& loop, std::string program);
  ~ToolRunner();

  // `done` is called exactly once, later. While an earlier call outlives its SIGKILL, nothing is started.
  // `input` is a few lines at most.
  void run(std::vector<std::string> arguments, Duration timeout, std::function<void(const ToolOutcome&)> done,
           std::string_view input = {});

 private:
  class Call;
  EventLoop& loop_;
  std::string program_;
  std::list<Call> calls_;
};

}  // namespace npuward
