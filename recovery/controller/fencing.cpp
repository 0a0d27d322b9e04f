// How a silent node comes to be known as dead. Powering off a healthy node is worse than any wait, so the
// command runs by itself only for a node that went dark, that a job waits for and that no job still needs.

#include <fmt/core.h>

#include <algorithm>

#include "recovery/controller/controller_core.h"

namespace npuward::controller {
namespace {

// In node timeouts, where no peer can tell that the job has stopped.
constexpr int wait_without_witness = 6;
constexpr int most_tries = 8;
constexpr Duration first_retry_delay = 5s;

Consent consent_of_all(const Node& node) {
  Consent consent = Consent::indifferent;
  for (const auto& [instance, claim] : node.claims) consent = std::max(consent, claim.consent);
  return consent;
}

}  // namespace

void Core::on(FenceEnded& ended) {
  if (Node* node = fleet_.find(ended.node)) fleet_.end_fence(now_, *node, ended.problem);
}

void Fleet::fence(Node& node, FenceOrder order) {
  node.record.fence = std::move(order.fence);
  node.record.fenced_instances = std::move(order.instances);
  note_edit(node);
  tell_fence_news(node, node.being_fenced ? std::string(fence_is_running) : "");
}

void Fleet::begin_fence(Node& node, Fence fence) {
  if (node.being_fenced) return;
  node.being_fenced = node.order_fence(std::move(fence));
  to_fence_.insert(node.record.name);
  tell_fence_news(node, std::string(fence_is_running));
}

void Fleet::end_fence(Time now, Node& node, const std::string& problem) {
  auto order = std::exchange(node.being_fenced, std::nullopt);
  if (!order) return;
  order->fence.since = now;
  if (problem.empty()) return fence(node, std::move(*order));
  const int failures = ++node.silence.fence_failures;
  node.silence.next_fence = now + first_retry_delay * (1 << (std::min(failures, most_tries) - 1));
  tell_fence_news(node, fmt::format("the fence command failed ({}) on try {}{}", problem, failures,
                                    failures < most_tries ? "" : ", and only an operator will try again"));
}

void Fleet::tell_fence_news(Node& node, const std::string& news) {
  node.silence.fence_news = node.contact == Contact::heard ? "" : news;
  update_health(node);
}

void Fleet::lift_fence_if_clean(Node& node) {
  const bool any_left = std::ranges::any_of(node.record.fenced_instances, [&](const std::string& instance) {
    const InstanceStatus* status = node.status_of(instance);
    return node.claims.contains(instance) || (status != nullptr && status->phase < InstancePhase::stuck);
  });
  if (any_left) return;
  node.record.fence.reset();
  node.record.fenced_instances.clear();
  note_edit(node);
}

std::set<std::string> Fleet::take_to_fence() {
  if (std::exchange(round_is_new_, false) && can_fence_) choose_fences(round_);
  return std::exchange(to_fence_, {});
}

bool Fleet::too_many_are_silent() const {
  int heard = 0;
  int quiet = 0;
  int dark = 0;
  for (const auto& [name, node] : nodes_) {
    if (node.contact == Contact::heard && node.silence.missed_beats < 2) {
      ++heard;
    } else if (!node.record.fence) {
      ++quiet;
      dark += node.silence.went_dark && !node.claims.empty() ? 1 : 0;
    }
  }
  const BreakerView limits = breaker.view(nodes_.size());
  return quiet > heard || (limits.state != BreakerState::off && dark > limits.limit);
}

void Fleet::choose_fences(Time now) {
  if (too_many_are_silent()) deaf_at_ = now;
  for (auto& [name, node] : nodes_) {
    if (node.silence.went_dark && node.silence.timed_out) consider_fence(now, node);
  }
}

void Fleet::consider_fence(Time now, Node& node) {
  const Consent consent = consent_of_all(node);
  if (consent == Consent::indifferent || consent == Consent::refused || node.record.fence ||
      node.being_fenced || node.silence.fence_failures >= most_tries || now < node.silence.next_fence)
    return;
  const Duration delay = timeout_ * (consent == Consent::no_witness ? wait_without_witness : 1);
  if (now - node.last_heard < delay) return;

  const auto hold = [&](const std::string& why) {
    if (const std::string news = "not fenced, since " + why; news != node.silence.fence_news)
      tell_fence_news(node, news);
  };
  if (is_observed(node)) return hold("observe mode is on");
  if (node.silence.has_strangers) return hold("it runs a job of which there is no record");
  // Nodes come back from an outage one by one, and the last must not be taken for dead.
  if (deaf_at_ && now - *deaf_at_ < delay)
    return hold("so many nodes went silent that the fault may be ours");
  breaker.request(now, {node.record.name}, nodes_.size());
  if (breaker.holds(node.record.name)) return hold("the breaker is open");
  begin_fence(node, {.by = "controller",
                     .reason = consent == Consent::no_witness ? "it was silent for " + format_duration(delay)
                                                              : "it was silent and its peers had stopped"});
}

}  // namespace npuward::controller
