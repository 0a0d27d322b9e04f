#include "daemon/controller/controller_service.h"

#include <spdlog/spdlog.h>

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

#include "daemon/wire/codec.h"
#include "recovery/audit.h"
#include "recovery/overloaded.h"

namespace npuward {
namespace {

// A node may never answer for a log, and the client has long given up by then.
constexpr std::size_t open_questions_limit = 10000;
constexpr std::size_t largest_recording = message_size_limit - 1024;

}  // namespace

ControllerService::ControllerService(EventLoop& loop, Store store, const controller::Core::Start& start,
                                     Outlets outlets, FenceSettings fence)
    : loop_(loop),
      store_(std::move(store)),
      reader_(store_.open_reader()),
      outlets_(std::move(outlets)),
      driver_(
          loop,
          [this](controller::Action& action) {
            std::visit([this](auto& specific) { this->perform(specific); }, action);
          },
          loop.now(), start),
      fencer_(loop, std::move(fence)),
      reading_(loop),
      disk_(loop) {}

template <class Read>
void ControllerService::answer_from_store(Ticket ticket, Read read) {
  const auto done = [this, ticket](auto found) {
    answer(ticket, found ? Reply(std::move(*found)) : Reply(Refused{found.error()}));
  };
  if (!reader_) return disk_.run([this, read] { return read(store_); }, done);
  // After the writes that are waiting, and ahead of none.
  disk_.run([this, read = std::move(read), done, &reader = *reader_] {
    reading_.run([read, &reader] { return read(reader); }, done);
  });
}

template <class Write>
void ControllerService::write_history(Write write) {
  disk_.run([write = std::move(write)] {
    if (const auto written = write(); !written) spdlog::error(written.error());
  });
}

void ControllerService::receive(const std::string& node, FromAgent message) {
  if (auto* report = std::get_if<NodeReport>(&message))
    return driver_.notify(controller::NodeReported{node, std::move(*report)});
  auto& given = std::get<NodeAnswer>(message);
  const auto on_pod = [&](PodStopping& status) {
    if (outlets_.on_pod_stopping) outlets_.on_pod_stopping(node, std::move(status));
  };
  const auto on_reply = [&](auto& reply) {
    const auto question = questions_.find(given.ticket);
    if (question != questions_.end() && question->second.passed_to == node)
      answer(given.ticket, std::move(reply));
  };
  std::visit(Overloaded{on_pod, on_reply}, given.result);
}

void ControllerService::ask(const Principal& principal, Request request, std::function<void(Reply)> answer) {
  if (questions_.size() >= open_questions_limit) questions_.erase(questions_.begin());
  Question& question = questions_[++tickets_] = {std::move(answer)};
  // Ahead of the change itself, whose sync makes both durable.
  if (std::string action = audited_action(request); !action.empty()) {
    question.audited = std::make_shared<Audited>(
        Audited{{loop_.now(), principal.name, principal.access, std::move(action)}});
    write_history([this, audited = question.audited] {
      return store_.begin_audit(audited->entry).map([&](std::int64_t id) { audited->id = id; });
    });
  }
  const bool creates_job = std::holds_alternative<SubmitJob>(request);
  driver_.notify(controller::Asked{tickets_, principal, std::move(request),
                                   creates_job ? to_string(boost::uuids::random_generator()()) : ""});
}

void ControllerService::answer(Ticket ticket, Reply reply) {
  const auto question = questions_.extract(ticket);
  if (!question) return;
  const auto& audited = question.mapped().audited;
  if (!audited) return question.mapped().answer(std::move(reply));
  // Only then is it answered, so that a peer's limit on unanswered requests also limits its writes.
  disk_.run([this, audited, reply] { return store_.end_audit(audited->id, audited->entry, reply); },
            [reply, answer = question.mapped().answer](const Result<>& written) {
              if (!written) spdlog::error(written.error());
              answer(reply);
            });
}

void ControllerService::perform(controller::Persist& persist) {
  const auto done = [this, key = persist.key](const Result<Store::Swap>& swap) {
    if (swap == Store::Swap::conflict)
      return outlets_.on_fatal("another controller has changed the record " + key);
    if (!swap) spdlog::error("{}; nothing that follows from it is ordered until it is stored", swap.error());
    driver_.notify(controller::Persisted{key, swap.has_value()});
  };
  if (!outlets_.keep_record)
    return disk_.run([this, persist = std::move(persist)] { return store_.compare_and_swap(persist); }, done);
  outlets_.keep_record(persist, done);
  if (!persist.closed_incidents.empty())
    write_history([this, persist = std::move(persist)] { return store_.keep_incidents(persist); });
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
  answer_from_store(answer.ticket, [job = std::get<JobDetail>(std::move(answer.reply))](Store& store) {
    return store.with_history(job);
  });
}

void ControllerService::perform(controller::ForgetJob& forget) {
  if (outlets_.forget_record) outlets_.forget_record(forget.key);
  write_history([this, forget] { return store_.forget(forget); });
}

void ControllerService::perform(controller::RunFenceCommand& fence) {
  fencer_.run(fence, [this](controller::FenceEnded ended) { driver_.notify(std::move(ended)); });
}

void ControllerService::perform(controller::ReadAudit& read) {
  answer_from_store(read.ticket,
                    [request = read.request](Store& store) { return store.read_audit(request); });
}

void ControllerService::perform(controller::KeepRecording& keep) {
  // Encoding a large one would hold up the records.
  reading_.run([keep] { return encode(*keep.recording); },
               [this, job = keep.job, incident = keep.recording->incident](std::string bytes) {
                 if (bytes.size() > largest_recording) return;
                 write_history([this, job, incident, bytes = std::move(bytes)] {
                   return store_.keep_recording(job, incident, bytes);
                 });
               });
}

void ControllerService::perform(controller::ReadRecording& read) {
  // Behind any that is still being encoded.
  reading_.run([] { return true; },
               [this, read](bool) {
                 answer_from_store(read.ticket, [read](Store& store) {
                   const auto bytes = read.under_way ? encode(*read.under_way)
                                                     : store.read_recording(read.job, read.incident);
                   return bytes.and_then([](const std::string& found) -> Result<EncodedRecording> {
                     if (found.size() > largest_recording)
                       return fail("the incident's recording is too large to send");
                     return EncodedRecording{found};
                   });
                 });
               });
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
  answer_from_store(read.ticket,
                    [request = read.request](Store& store) { return store.read_events(request); });
}

void ControllerService::append(controller::AppendHistory history, const std::string& node) {
  write_history([this, history = std::move(history), node] { return store_.append_events(history, node); });
}

void ControllerService::perform(controller::BreakerChanged& changed) {
  if (changed.record.state == BreakerState::closed) return spdlog::info("the breaker is closed");
  spdlog::error("the breaker holds health-driven evictions until `npuward breaker resume`: {}",
                changed.record.reason);
}

}  // namespace npuward
