#include "daemon/launcher/launcher_service.h"

#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "daemon/io/unix_socket.h"
#include "daemon/launcher/descendants.h"
#include "daemon/wire/codec.h"

namespace npuward {
namespace {

constexpr Duration reconnect_delay = 100ms;
constexpr Duration sweep_interval = 50ms;
constexpr Duration flush_timeout = 2s;

[[noreturn]] void give_up(const std::string& why) {
  std::fprintf(stderr, "npuward-launcher: %s\n", why.c_str());
  ::_exit(EXIT_FAILURE);
}

}  // namespace

LauncherService::LauncherService(EventLoop& loop, LauncherOptions options, Fd hand_over_listener,
                                 std::string hand_over_address)
    : loop_(loop),
      options_(std::move(options)),
      driver_(
          loop,
          [this](launcher::Action& action) {
            std::visit([this](const auto& specific) { perform(specific); }, action);
          },
          options_.instance),
      caller_(loop, std::move(hand_over_listener),
              [this](launcher::Event event) { driver_.notify(std::move(event)); }),
      processes_(loop, {options_.log_directory, std::move(hand_over_address), options_.in_pod}, caller_,
                 [this](launcher::Event event) { driver_.notify(std::move(event)); }),
      store_(options_.address),
      scanner_(loop),
      signals_(loop.on_signal({SIGCHLD, SIGHUP, SIGTERM}, [this](int signal) { on_signal(signal); })) {
  connect_to_agent();
}

void LauncherService::connect_to_agent() {
  auto socket = connect_unix(options_.agent_socket);
  if (!socket) return on_agent_lost();
  agent_ = Channel::open(
      loop_, std::move(*socket),
      {[this](std::string_view bytes) { on_agent_message(bytes); }, [this] { on_agent_lost(); }});
  driver_.notify(launcher::AgentReached{});
}

void LauncherService::on_agent_message(std::string_view bytes) {
  auto order = decode<InstanceOrder>(bytes);
  if (!order) return;
  const bool is_first = !order_;
  order_ = *order;
  if (is_first) reserve_ports();
  driver_.notify(std::move(*order));
}

void LauncherService::on_agent_lost() {
  agent_.reset();
  if (!options_.tied_to_agent) {
    reconnect_ = loop_.after(reconnect_delay, [this] { connect_to_agent(); });
    return;
  }
  orphaned_ = true;
  if (!running_) ::_exit(EXIT_FAILURE);
  driver_.notify(launcher::StopRequested{"`npuward run` has gone"});
}

void LauncherService::on_signal(int signal) {
  if (signal == SIGCHLD) {
    reap_children();
    return continue_sweep();
  }
  if (signal == SIGTERM && running_)
    return driver_.notify(launcher::StopRequested{"its launcher got SIGTERM", FailureKind::shutdown});
  // The keeper may be the one that died, so we cannot leave this to it.
  while (!kill_descendants({})) ::wait(nullptr);
  ::_exit(128 + signal);
}

void LauncherService::reap_children() {
  while (true) {
    siginfo_t child{};
    if (::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid == 0) return;
    if (processes_.on_child_exit(child.si_pid)) continue;
    int status = 0;
    ::waitpid(child.si_pid, &status, 0);
    store_.on_exit(child.si_pid, status);
  }
}

std::set<pid_t> LauncherService::with_store_host(std::set<pid_t> pids) const {
  pids.insert(store_.helper_pid());
  return pids;
}

void LauncherService::continue_sweep() {
  if (!sweep_) return;
  reap_children();
  if (!kill_descendants(with_store_host(processes_.pids_of(sweep_->keep)))) {
    sweep_again_ = loop_.after(sweep_interval, [this] { continue_sweep(); });
    return;
  }
  sweep_.reset();
  driver_.notify(launcher::Swept{});
}

void LauncherService::reserve_ports() {
  const auto ports = store_.reserve(order_ && order_->launch.ranks ? order_->launch.ranks->store_port : 0);
  if (!ports) give_up(ports.error());
  driver_.notify(*ports);
}

void LauncherService::once_flushed(const std::function<void()>& then, Time at_the_latest) {
  if (processes_.output_is_flushed() || loop_.now() >= at_the_latest) return then();
  flush_ = loop_.after(1ms, [this, then, at_the_latest] { once_flushed(then, at_the_latest); });
}

void LauncherService::perform(const InstanceStatus& status) {
  running_ = status.phase == InstancePhase::running || status.phase == InstancePhase::stopping;
  if (agent_) agent_->send(encode(status));
  if (orphaned_ && !running_) perform(launcher::Exit{});
}

void LauncherService::perform(const launcher::Scan& /*scan*/) {
  scanner_.run([except = with_store_host(processes_.standby_pids()),
                signal = order_ ? order_->launch.stop_signal
                                : SIGTERM] { return inspect_descendants(except, signal); },
               [this, began = loop_.now()](std::vector<launcher::ProcessInfo> processes) {
                 driver_.notify(launcher::Scanned{std::move(processes), processes_.output_bytes(), began});
               });
}

void LauncherService::perform(const launcher::Sweep& sweep) {
  flush_.reset();
  caller_.hang_up();
  sweep_ = sweep;
  continue_sweep();
}

void LauncherService::perform(const launcher::StartStoreHost& start) {
  if (const auto started = store_.start_helper(start.command); !started)
    driver_.notify(launcher::StopRequested{started.error(), FailureKind::start});
}

void LauncherService::perform(const launcher::RenewStore& renew) {
  if (const auto renewed = store_.renew(renew.serve); !renewed)
    driver_.notify(launcher::StopRequested{renewed.error(), FailureKind::start});
  if (renew.serve) reserve_ports();
}

void LauncherService::perform(const launcher::AnswerCaller& answer) {
  once_flushed([this, answer] { caller_.answer(answer.status, answer.message); },
               loop_.now() + flush_timeout);
}

void LauncherService::perform(const launcher::Exit& /*exit*/) {
  // The keeper ends the standbys and the store's host.
  once_flushed([] { ::_exit(EXIT_SUCCESS); }, loop_.now() + flush_timeout);
}

}  // namespace npuward
