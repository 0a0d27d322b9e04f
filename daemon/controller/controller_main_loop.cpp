#include "daemon/controller/controller_main_loop.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "config/identity.h"
#include "daemon/controller/introducer.h"
#include "daemon/controller/server.h"
#include "daemon/io/files.h"
#include "daemon/kube/leader.h"
#include "daemon/wire/keys.h"
#include "systemd/journal.h"
#include "systemd/service_manager.h"

namespace npuward {
namespace {

void log_history(const controller::AppendHistory& history) {
  for (const JobEvent& event : history.chronicle.events) {
    const JournalFields fields{
        {"JOB", history.name.name}, {"PROJECT", history.name.project}, {"REASON", event.reason}};
    spdlog::log(event.kind == EventKind::warning ? spdlog::level::warn : spdlog::level::info,
                "job {}: {}: {}", history.name.name, event.reason, event.message);
  }
}

void log_node_change(const controller::NodeChanged& changed) {
  const JournalFields fields{
      {"NODE", changed.node}, {"STATE", name_of(changed.health.state)}, {"REASON", changed.health.reason}};
  spdlog::log(changed.health.state == NodeState::healthy ? spdlog::level::info : spdlog::level::warn,
              "node {}: {}: {}", changed.node, name_of(changed.health.state), changed.health.reason);
}

// One for each agent, and the usual soft limit is 1,024.
void allow_all_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Result<std::optional<Token>> read_standing_token(const ControllerSettings& settings) {
  if (settings.token_file.empty()) return std::nullopt;
  return read_token_file(settings.token_file);
}

class Controller {
 public:
  Controller(ControllerSettings settings, KeyPair keys, std::optional<Token> token, Store store)
      : settings_(std::move(settings)),
        keys_(std::move(keys)),
        token_(std::move(token)),
        store_(std::move(store)) {}

  Result<> run();

 private:
  Result<> stand_for_election(const KubeSettings& kubernetes);
  void lead();
  Result<> serve(controller::Core::Start start);
  void give_up(std::string why);

  ControllerSettings settings_;
  KeyPair keys_;
  std::optional<Token> token_;
  Store store_;  // Until the service has it.
  EventLoop loop_;
  ServiceManager manager_{loop_};
  Result<> outcome_;
  std::optional<kube::Candidate> candidate_;
  std::optional<ControllerService> service_;
  std::optional<Server> server_;
  std::optional<Introducer> introducer_;
  std::optional<kube::Leader> leader_;
};

Result<> Controller::run() {
  auto begun = settings_.kubernetes
                   ? stand_for_election(*settings_.kubernetes)
                   : store_.begin_term(loop_.now()).and_then([this](controller::Core::Start&& start) {
                       return serve(std::move(start));
                     });
  if (!begun) return begun;
  const Subscription signals = loop_.on_signal({SIGTERM, SIGINT}, [&](int) { loop_.stop(); });
  const Subscription reloads = loop_.on_signal({SIGHUP}, [&](int) {
    manager_.reloading();
    spdlog::warn("the controller reads its settings only when it starts; a restart leaves training running");
    manager_.ready();
  });
  manager_.ready();
  loop_.run();
  manager_.stopping();
  leader_.reset();
  introducer_.reset();
  server_.reset();
  service_.reset();
  if (candidate_) candidate_->resign();
  return outcome_;
}

Result<> Controller::stand_for_election(const KubeSettings& kubernetes) {
  return kube::Candidate::open_clients(loop_, kubernetes).map([&](kube::Candidate::Clients&& clients) {
    candidate_.emplace(
        loop_, kubernetes, std::move(clients),
        kube::Elector::Outlets{[this] { lead(); }, std::bind_front(&Controller::give_up, this)});
    manager_.status("standing by");
  });
}

void Controller::lead() {
  spdlog::info("this controller leads, in term {}", candidate_->term());
  const auto on_loaded = [this](std::vector<controller::StoredRecord> records) {
    if (const auto served = serve({.term = candidate_->term(), .records = std::move(records)}); !served)
      give_up(served.error());
  };
  leader_.emplace(loop_, *candidate_, settings_.observe,
                  kube::Leader::Outlets{on_loaded, std::bind_front(&Controller::give_up, this)});
}

Result<> Controller::serve(controller::Core::Start start) {
  start.node_timeout = settings_.node_timeout;
  start.breaker = settings_.breaker;
  start.observe = leader_ ? leader_->observes() : settings_.observe;
  start.history = settings_.history;
  start.in_kubernetes = leader_.has_value();
  start.can_fence = !settings_.fence.command.empty();
  start.principals = settings_.principals;
  for (const auto& [key, principal] : settings_.principals) {
    if (principal.access == Access::node) start.nodes.push_back(principal.name);
  }

  std::vector<controller::KeyRecord> stored_keys;
  for (const controller::StoredRecord& stored : start.records) {
    const auto* key = std::get_if<controller::KeyRecord>(&stored.record);
    if (key == nullptr) continue;
    stored_keys.push_back(*key);
    if (key->access == Access::node && !key->removed) start.nodes.push_back(key->name);
  }

  const ControllerService::Outlets outlets{
      .to_node = [this](const std::string& node,
                        const ToAgent& message) { server_->send_to_node(node, message); },
      .on_history = log_history,
      .on_node_change = log_node_change,
      .on_fatal = std::bind_front(&Controller::give_up, this),
      .on_key_change = [this](const controller::KeyRecord& key) { server_->learn(key); }};
  service_.emplace(loop_, std::move(store_), start, leader_ ? leader_->adapt(outlets) : outlets,
                   settings_.fence);
  std::string endpoint = settings_.listen;
  try {
    server_.emplace(loop_, settings_, keys_.secret_key, *service_);
    endpoint = introducer_endpoint(settings_.listen);
    if (token_) introducer_.emplace(loop_, endpoint, *token_, keys_.public_key);
  } catch (const zmq::error_t& error) {
    return fail("cannot listen on " + endpoint + ": " + error.what());
  }
  for (const controller::KeyRecord& key : stored_keys) server_->learn(key);
  if (leader_) leader_->serve(*service_);
  spdlog::info("controller of {} listening on {}", settings_.cluster, settings_.listen);
  manager_.status("listening on " + settings_.listen);
  return {};
}

void Controller::give_up(std::string why) {
  outcome_ = fail(std::move(why));
  loop_.stop();
}

}  // namespace

Result<> run_controller(ControllerSettings settings) {
  allow_all_descriptors();
  // The database holds jobs' commands and variables.
  ::umask(0077);
  const auto lock = lock_directory(settings.state_directory);
  if (!lock) return fail(lock.error());
  const auto keys = read_key_file(settings.key_file);
  if (!keys) return fail(keys.error());
  const auto token = read_standing_token(settings);
  if (!token) return fail(token.error());
  if (*token) settings.principals[(*token)->keys().public_key] = {"standing", Access::token};
  settings.principals.try_emplace(
      keys->public_key, Principal{std::string(key_holder_name), Access::cluster_operator, "nobody"});
  auto store = Store::open(database_file(settings));
  if (!store) return fail(store.error());
  return Controller(std::move(settings), *keys, *token, std::move(*store)).run();
}

}  // namespace npuward
