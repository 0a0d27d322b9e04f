#include <fmt/core.h>

#include "daemon/io/worker.h"
#include "daemon/run/run_keys.h"
#include "daemon/run/run_link.h"
#include "daemon/wire/client.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/sockets.h"

namespace npuward {
namespace {

constexpr Duration answer_timeout = 1s;
constexpr Duration news_after = 10s;
constexpr Duration gathering_timeout = 15min;
constexpr Duration host_timeout = 10s;

class RunGuest : public RunLink {
 public:
  RunGuest(EventLoop& loop, std::string endpoint, std::unique_ptr<zmq::context_t> context, Dealer dealer,
           Client client, Callbacks callbacks)
      : loop_(loop),
        endpoint_(std::move(endpoint)),
        callbacks_(std::move(callbacks)),
        context_(std::move(context)),
        dealer_(std::move(dealer)),
        client_(std::move(client)),
        orders_(loop, dealer_.socket, [this] { receive(); }),
        link_events_(loop, dealer_.monitor, [this] { on_link_event(); }),
        questions_(loop) {
    patience_ = loop.after(news_after, [this] {
      callbacks_.on_news("waiting for the first node, at " + endpoint_);
      give_up_after(gathering_timeout, "the first node never answered at " + endpoint_);
    });
  }

  void send(FromAgent message) override {
    dealer_.socket.send(zmq::buffer(encode(message)), zmq::send_flags::dontwait);
    orders_.check();
  }

  void ask(Request request, std::function<void(Reply)> answer) override {
    questions_.run([this, request = std::move(request)] { return client_.exchange(request, answer_timeout); },
                   [this, answer = std::move(answer)](Result<Reply> reply) {
                     if (!reply) return answer(Refused{reply.error()});
                     if (const auto* job = std::get_if<JobDetail>(&*reply)) tell_new_events(*job);
                     answer(std::move(*reply));
                   });
  }

  [[nodiscard]] bool is_needed() const override { return false; }

 private:
  void receive() {
    zmq::message_t frame;
    if (!dealer_.socket.recv(frame, zmq::recv_flags::dontwait)) return;
    if (auto message = decode<ToAgent>(frame.to_string_view())) callbacks_.to_agent(std::move(*message));
  }

  void on_link_event() {
    const auto event = next_link_event(dealer_.monitor);
    if (!event) return;
    if (event->kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      has_connected_ = is_connected_ = true;
      patience_.reset();
      callbacks_.on_connected();
    } else if (!has_connected_ && !handshake_problem(*event).empty()) {
      callbacks_.on_fatal(
          fmt::format("what listens at {} does not hold this node's key; {}", endpoint_, run_key_advice()));
    } else if (event->kind == ZMQ_EVENT_DISCONNECTED && std::exchange(is_connected_, false)) {
      give_up_after(host_timeout, "lost the first node, which held the controller");
    }
  }

  void give_up_after(Duration delay, const std::string& why) {
    patience_ = loop_.after(delay, [this, why] { callbacks_.on_fatal(why); });
  }

  void tell_new_events(const JobDetail& job) {
    const Time told = last_event_;
    for (const JobEvent& event : job.events) {
      if (event.time > told) callbacks_.on_event(event);
      last_event_ = event.time;
    }
  }

  EventLoop& loop_;
  std::string endpoint_;
  Callbacks callbacks_;
  std::unique_ptr<zmq::context_t> context_;
  Dealer dealer_;
  Client client_;
  Inbox orders_;
  Inbox link_events_;
  Subscription patience_;
  Time last_event_;
  bool has_connected_ = false;
  bool is_connected_ = false;
  Worker questions_;
};

}  // namespace

Result<std::unique_ptr<RunLink>> join_run(EventLoop& loop, const Gathering& gathering,
                                          const RunLink::Callbacks& callbacks) {
  const auto keys = load_run_keys();
  if (!keys) return fail(keys.error());
  const bool is_ipv6 = gathering.host.find(':') != std::string::npos;
  const std::string endpoint =
      fmt::format("tcp://{}:{}", is_ipv6 ? '[' + gathering.host + ']' : gathering.host, gathering.port);
  auto context = std::make_unique<zmq::context_t>();
  auto dealer = dial_as(*context, keys->node, endpoint, keys->controller.public_key, false);
  if (!dealer) return fail(dealer.error());
  auto client = Client::connect_as(keys->user, endpoint, keys->controller.public_key);
  if (!client) return fail(client.error());
  return std::make_unique<RunGuest>(loop, endpoint, std::move(context), std::move(*dealer),
                                    std::move(*client), callbacks);
}

}  // namespace npuward
