#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "config/time.h"

namespace npuward {

// Paces one key's messages, so that it gets a bounded share of the controller's time and memory. A peer that
// waits for each answer is at worst slowed; only one that floods loses messages.
class Turnstile {
 public:
  static constexpr int messages_per_second = 2000;
  static constexpr std::size_t bytes_per_second = std::size_t{4} << 20U;  // In and out together.
  static constexpr int log_discount = 16;                                 // Logs are copied, not parsed.
  static constexpr std::size_t most_waiting = 256;
  static constexpr std::size_t most_waiting_bytes = std::size_t{32} << 20U;
  static constexpr std::size_t most_unanswered = 4;
  // Less than a client waits, so that nothing is done after it has reported a failure.
  static constexpr Duration longest_wait = 5s;

  struct Message {
    std::string route;
    int descriptor = -1;
    std::string bytes;
    Time arrived;
  };

  void push(Message message);
  // The oldest, if it has waited too long or there are too many.
  std::optional<Message> take_excess(Time now);
  // The oldest, if it is its turn.
  std::optional<Message> take(Time now);
  // Time::max() if nothing waits.
  [[nodiscard]] Time next_turn() const;

  // For what it has sent or been sent, of which `log_bytes` were a log's.
  void charge(Time now, std::size_t bytes, std::size_t log_bytes = 0);
  std::int64_t open_question(Time now);
  void close_question(std::int64_t question) { unanswered_.erase(question); }

 private:
  Message pop();

  std::deque<Message> waiting_;
  std::size_t waiting_bytes_ = 0;
  Time paid_until_;
  std::map<std::int64_t, Time> unanswered_;
  std::int64_t questions_ = 0;
};

}  // namespace npuward
