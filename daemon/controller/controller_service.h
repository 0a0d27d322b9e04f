#pragma once

#include "daemon/controller/fencer.h"
#include "daemon/controller/store.h"
#include "daemon/io/core_driver.h"
#include "daemon/io/worker.h"

namespace npuward {

// Carries out what the controller's core decides, over any links to agents and users.
class ControllerService {
 public:
  struct Outlets {
    std::function<void(const std::string& node, ToAgent)> to_node;
    std::function<void(const controller::AppendHistory&)> on_history;
    std::function<void(const controller::NodeChanged&)> on_node_change;
    std::function<void(std::string why)> on_fatal;
    std::function<void(const controller::KeyRecord&)> on_key_change;
    // In Kubernetes, where the records are not in the database.
    std::function<void(const controller::Persist&, std::function<void(Result<Store::Swap>)>)> keep_record;
    std::function<void(const std::string& key)> forget_record;
    std::function<void(const std::string& node, PodStopping)> on_pod_stopping;
  };
  ControllerService(EventLoop& loop, Store store, const controller::Core::Start& start, Outlets outlets,
                    FenceSettings fence = {});

  void receive(const std::string& node, FromAgent message);
  void disconnected(const std::string& node) { driver_.notify(controller::NodeDisconnected{node}); }
  // `answer` is called at most once.
  void ask(const Principal& principal, Request request, std::function<void(Reply)> answer);

  void notify(controller::Event event) { driver_.notify(std::move(event)); }
  controller::Fleet& fleet() { return driver_.core().fleet(); }
  // With a node, the events are that node's and no job's.
  void append(controller::AppendHistory history, const std::string& node);

 private:
  // The disk's thread alone uses it.
  struct Audited {
    AuditEntry entry;
    std::int64_t id = 0;
  };
  struct Question {
    std::function<void(Reply)> answer;
    std::string passed_to;  // The one node that may answer it.
    std::shared_ptr<Audited> audited;
  };
  void perform(controller::Persist& persist);
  void perform(controller::ForgetJob& forget);
  void perform(controller::RunFenceCommand& fence);
  void perform(controller::ReadAudit& read);
  void perform(controller::KeepRecording& keep);
  void perform(controller::ReadRecording& read);
  void perform(controller::KeyChanged& changed) const { outlets_.on_key_change(changed.record); }
  void perform(controller::Send& send);
  void perform(controller::Answer& answer);
  void perform(controller::AppendHistory& history);
  void perform(controller::ReadEvents& read);
  void perform(controller::NodeChanged& changed);
  static void perform(controller::BreakerChanged& changed);
  void answer(Ticket ticket, Reply reply);
  // These call the store on other threads. No decision rests on them.
  template <class Read>
  void answer_from_store(Ticket ticket, Read read);
  template <class Write>
  void write_history(Write write);

  EventLoop& loop_;
  Store store_;
  std::optional<Store> reader_;
  Outlets outlets_;
  CoreDriver<controller::Core, controller::Event, controller::Action> driver_;
  std::map<Ticket, Question> questions_;
  Ticket tickets_ = 0;
  Fencer fencer_;
  Worker reading_;
  Worker disk_;
};

}  // namespace npuward
