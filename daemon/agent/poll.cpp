#include "daemon/agent/poll.h"

namespace npuward {

Poll::Poll(const SourceContext& context, std::string program, Duration interval, Duration timeout,
           std::function<void(Poll&)> plan)
    : loop_(context.loop),
      runner_(loop_, std::move(program)),
      interval_(interval),
      timeout_(timeout),
      plan_(std::move(plan)),
      first_round_(context.first_rounds.lock()) {
  plan_after({});
}

void Poll::ask(std::vector<std::string> arguments, OnOutcome on_outcome) {
  waiting_.emplace_back(std::move(arguments), std::move(on_outcome));
}

void Poll::plan_after(Duration delay) {
  timer_ = loop_.after(delay, [this] {
    plan_(*this);
    advance();
  });
}

void Poll::advance() {
  if (waiting_.empty()) {
    first_round_.reset();
    return plan_after(interval_);
  }
  runner_.run(waiting_.front().first, timeout_, [this](const ToolOutcome& outcome) {
    const OnOutcome on_outcome = std::move(waiting_.front().second);
    waiting_.pop_front();
    on_outcome(outcome);
    advance();
  });
}

}  // namespace npuward
