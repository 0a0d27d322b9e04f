#include "daemon/controller/turnstile.h"

#include <algorithm>

namespace npuward {
namespace {

// How much of its allowance a key may spend at once.
constexpr Duration burst = 1s;
// A question for a node may never be answered.
constexpr Duration question_life = 3s;

}  // namespace

void Turnstile::push(Message message) {
  waiting_bytes_ += message.bytes.size();
  waiting_.push_back(std::move(message));
}

Turnstile::Message Turnstile::pop() {
  Message message = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= message.bytes.size();
  return message;
}

std::optional<Turnstile::Message> Turnstile::take_excess(Time now) {
  if (waiting_.empty()) return std::nullopt;
  const bool is_full = waiting_.size() > most_waiting || waiting_bytes_ > most_waiting_bytes;
  if (!is_full && now - waiting_.front().arrived < longest_wait) return std::nullopt;
  return pop();
}

std::optional<Turnstile::Message> Turnstile::take(Time now) {
  if (now < next_turn()) return std::nullopt;
  paid_until_ = std::max(paid_until_, now) + Duration(1s) / messages_per_second;
  return pop();
}

Time Turnstile::next_turn() const {
  if (waiting_.empty()) return Time::max();
  Time turn = paid_until_ - burst;
  if (unanswered_.size() >= most_unanswered)
    turn = std::max(turn, unanswered_.begin()->second + question_life);
  return std::min(turn, waiting_.front().arrived + longest_wait);
}

void Turnstile::charge(Time now, std::size_t bytes, std::size_t log_bytes) {
  const std::size_t weight = bytes - log_bytes + log_bytes / log_discount;
  paid_until_ = std::max(paid_until_, now) + from_seconds(static_cast<double>(weight) / bytes_per_second);
}

std::int64_t Turnstile::open_question(Time now) {
  std::erase_if(unanswered_, [&](const auto& question) { return now - question.second >= question_life; });
  unanswered_[++questions_] = now;
  return questions_;
}

}  // namespace npuward
