#include "daemon/controller/controller_service.h"

#include <spdlog/spdlog.h>

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

namespace npuward {
namespace {

// A node may never answer for a log, and the client has long given up by then.
constexpr std::size_t open_questions_limit = 10000;

}  // namespace

ControllerService::ControllerService(EventLoop& loop, Store store, const controller::Core::Start& start,
                                     Outlets outlets)
    : store_(std::move(store)),
      outlets_(std::move(outlets)),
      driver_(
          loop,
          [this](controller::Action& action) {
            std::visit([this](auto& specific) { this->perform(specific); }, action);
          },
          loop.now(), start),
      disk_(loop) {}

void ControllerService::receive(const std::string& node, FromAgent message) {
  if (auto* report = std::get_if<NodeReport>(&message))
    return driver_.notify(controller::NodeReported{node, std::move(*report)});
  auto& log = std::get<NodeAnswer>(message);
  const auto question = questions_.find(log.ticket);
  if (question == questions_.end() || question->second.passed_to != node) return;
  std::visit([&](auto& result) { answer(log.ticket, std::move(result)); }, log.result);
}

void ControllerService::ask(const Principal& principal, Request request, std::function<void(Reply)> answer) {
  if (questions_.size() >= open_questions_limit) questions_.erase(questions_.begin());
  questions_[++tickets_] = {std::move(answer)};
  const bool creates_job = std::holds_alternative<SubmitJob>(request);
  driver_.notify(controller::Asked{tickets_, principal, std::move(request),
                                   creates_job ? to_string(boost::uuids::random_generator()()) : ""});
}

void ControllerService::answer(Ticket ticket, Reply reply) {
  if (const auto question = questions_.extract(ticket)) question.mapped().answer(std::move(reply));
}

void ControllerService::perform(controller::Persist& persist) {
  const std::string key = persist.key;
  disk_.run([this, persist = std::move(persist)] { return store_.compare_and_swap(persist); },
            [this, key](const Result<Store::Swap>& swap) {
              if (swap == Store::Swap::conflict)
                return outlets_.on_fatal("another controller has changed the record " + key);
              if (!swap)
                spdlog::error("{}; nothing that follows from it is ordered until it is stored", swap.error());
              driver_.notify(controller::Persisted{key, swap.has_value()});
            });
}

void ControllerService::perform(controller::Send& send) {
  if (const auto* query = std::get_if<NodeQuery>(&send.message);
      query != nullptr && questions_.contains(query->ticket)) {
    questions_.at(query->ticket).passed_to = send.node;
  }
  if (const auto* message = std::get_if<NodeOrder>(&send.message)) {
    const InstanceOrder& order = message->order;
    spdlog::debug("order to {}: {} is to {} in generation {}", send.node, order.instance,
                  name_of(order.directive.goal), order.directive.generation.number);
  }
  outlets_.to_node(send.node, std::move(send.message));
}

void ControllerService::perform(controller::Answer& answer) {
  if (!answer.add_history) return this->answer(answer.ticket, std::move(answer.reply));
  disk_.run(
      [this, stored = std::get<JobDetail>(std::move(answer.reply))] {
        JobDetail job = stored;
        const auto added = store_.add_history(job);
        return added ? Reply(std::move(job)) : Reply(Refused{added.error()});
      },
      [this, ticket = answer.ticket](Reply reply) { this->answer(ticket, std::move(reply)); });
}

void ControllerService::perform(controller::AppendHistory& history) {
  outlets_.on_history(history);
  append(std::move(history), "");
}

void ControllerService::perform(controller::NodeChanged& changed) {
  outlets_.on_node_change(changed);
  const NodeHealth& health = changed.health;
  const JobEvent event{changed.time,
                       health.state == NodeState::healthy ? EventKind::normal : EventKind::warning,
                       std::string(name_of(health.state)), health.reason};
  append({.chronicle = {.events = {event}}}, changed.node);
}

void ControllerService::perform(controller::ReadEvents& read) {
  disk_.run([this, request = read.request] { return store_.read_events(request); },
            [this, ticket = read.ticket](Result<EventList> list) {
              answer(ticket, list ? Reply(std::move(*list)) : Reply(Refused{list.error()}));
            });
}

void ControllerService::append(controller::AppendHistory history, const std::string& node) {
  disk_.run([this, history = std::move(history), node] {
    if (const auto appended = store_.append(history, node); !appended) spdlog::error(appended.error());
  });
}

void ControllerService::perform(controller::BreakerChanged& changed) {
  if (changed.record.state == BreakerState::closed) return spdlog::info("the breaker is closed");
  spdlog::error("the breaker holds health-driven evictions until `npuward breaker resume`: {}",
                changed.record.reason);
}

}  // namespace npuward
