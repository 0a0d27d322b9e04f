#pragma once

#include <deque>

#include "daemon/agent/sources.h"
#include "daemon/agent/tool_runner.h"

namespace npuward {

// Rounds of calls to one tool, one call at a time. Each source has its own, so that none waits for another.
class Poll {
 public:
  using OnOutcome = std::function<void(const ToolOutcome&)>;

  // `plan` begins each round by calling `ask`. The first round comes at once.
  Poll(const SourceContext& context, std::string program, Duration interval, Duration timeout,
       std::function<void(Poll&)> plan);

  // `on_outcome` may ask more.
  void ask(std::vector<std::string> arguments, OnOutcome on_outcome);
  // For a call whose failure says nothing. `use` gets what `parse` made of the output, if anything.
  template <class Parse, class Use>
  void ask(std::vector<std::string> arguments, Parse parse, Use use) {
    ask(std::move(arguments), [parse, use](const ToolOutcome& outcome) {
      if (outcome.end != ToolOutcome::End::succeeded) return;
      if (const auto value = parse(outcome.output)) use(*value);
    });
  }

 private:
  void plan_after(Duration delay);
  void advance();

  EventLoop& loop_;
  ToolRunner runner_;
  Duration interval_;
  Duration timeout_;
  std::function<void(Poll&)> plan_;
  std::deque<std::pair<std::vector<std::string>, OnOutcome>> waiting_;
  Subscription first_round_;
  Subscription timer_;
};

}  // namespace npuward
