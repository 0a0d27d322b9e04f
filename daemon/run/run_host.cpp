#include <fmt/core.h>

#include "daemon/controller/server.h"
#include "daemon/run/run_keys.h"
#include "daemon/run/run_link.h"

namespace npuward {
namespace {

constexpr Duration roll_call_interval = 20ms;
// As long as torchrun waits: for enough nodes, and then for any more.
constexpr Duration gathering_timeout = 15min;
constexpr Duration last_call = 30s;
constexpr Duration news_after = 10s;

class RunHost : public RunLink {
 public:
  RunHost(EventLoop& loop, Store store, const RunPlan& plan, std::string node, Callbacks callbacks)
      : loop_(loop),
        spec_(plan.spec),
        gathering_(plan.gathering.value_or(Gathering{})),
        node_(std::move(node)),
        callbacks_(std::move(callbacks)),
        controller_(
            loop, std::move(store), {.breaker = {.enabled = false}, .serves_one_run = true},
            {.to_node = [this](const std::string& to, ToAgent message) { deliver(to, std::move(message)); },
             .on_history =
                 [this](const controller::AppendHistory& history) {
                   std::ranges::for_each(history.chronicle.events, callbacks_.on_event);
                 },
             .on_node_change = [](const controller::NodeChanged&) {},
             .on_fatal = callbacks_.on_fatal}) {
    // Each node puts its own back.
    if (spec_.ranks) spec_.ranks->environment.clear();
    call_the_roll();
  }

  Result<> listen() {
    const auto keys = load_run_keys();
    if (!keys) return fail(keys.error());
    const bool is_loopback = gathering_.host == "localhost" || gathering_.host.starts_with("127.");
    settings_.listen = fmt::format("tcp://{}:{}", is_loopback ? "127.0.0.1" : "*", gathering_.port);
    settings_.principals = {{keys->node.public_key, {.access = Access::node}},
                            {keys->user.public_key, caller_}};
    try {
      server_.emplace(loop_, settings_, keys->controller.secret_key, controller_, run_name_label);
    } catch (const zmq::error_t& error) {
      return fail(fmt::format("cannot listen on port {}: {}", gathering_.port, error.what()));
    }
    return {};
  }

  void send(FromAgent message) override {
    if (const auto* report = std::get_if<NodeReport>(&message); report != nullptr && !report->probe_owed)
      has_probed_ = true;
    controller_.receive(node_, std::move(message));
  }
  void ask(Request request, std::function<void(Reply)> answer) override {
    controller_.ask(caller_, std::move(request), std::move(answer));
  }
  [[nodiscard]] bool is_needed() const override { return server_ && server_->nodes_connected() > 0; }

 private:
  void deliver(const std::string& node, ToAgent message) {
    if (node == node_) return callbacks_.to_agent(std::move(message));
    if (server_) server_->send_to_node(node, message);
  }

  void call_the_roll() {
    const Time now = loop_.now();
    const int present = 1 + (server_ ? static_cast<int>(server_->nodes_connected()) : 0);
    if (present < gathering_.least_nodes) enough_since_ = now;
    if (has_probed_ && (present >= gathering_.most_nodes || now - enough_since_ >= last_call)) {
      spec_.roles.front().replicas = std::min(present, gathering_.most_nodes);
      return ask(SubmitJob{spec_}, [this](const Reply& reply) {
        if (const auto* refused = std::get_if<Refused>(&reply)) callbacks_.on_fatal(refused->reason);
      });
    }
    const std::string count =
        fmt::format("{} of {} nodes have come to port {}", present, gathering_.most_nodes, gathering_.port);
    if (now - began_ >= gathering_timeout)
      return callbacks_.on_fatal(count + " in " + format_duration(gathering_timeout));
    if (server_ && now - began_ >= news_after && !std::exchange(has_told_, true))
      callbacks_.on_news("waiting: " + count);
    roll_call_ = loop_.after(server_ ? roll_call_interval : 1ms, [this] { call_the_roll(); });
  }

  EventLoop& loop_;
  JobSpec spec_;
  Gathering gathering_;
  std::string node_;
  Callbacks callbacks_;
  const Principal caller_{.name = "a signal", .access = Access::cluster_operator};
  ControllerService controller_;
  ControllerSettings settings_;
  std::optional<Server> server_;
  Time began_ = loop_.now();
  Time enough_since_ = began_;
  bool has_probed_ = false;
  bool has_told_ = false;
  Subscription roll_call_;
};

}  // namespace

Result<std::unique_ptr<RunLink>> host_run(EventLoop& loop, const RunPlan& plan, const std::string& node,
                                          const RunLink::Callbacks& callbacks) {
  auto store = Store::open(":memory:");
  if (!store) return fail(store.error());
  auto host = std::make_unique<RunHost>(loop, std::move(*store), plan, node, callbacks);
  if (const auto listening = plan.gathering ? host->listen() : Result<>(); !listening)
    return fail(listening.error());
  return host;
}

}  // namespace npuward
