#pragma once

#include "daemon/io/core_driver.h"
#include "daemon/io/worker.h"
#include "daemon/launcher/processes.h"
#include "daemon/launcher/store_host.h"
#include "recovery/launcher/launcher_core.h"

namespace npuward {

struct LauncherOptions {
  std::string instance;
  std::string agent_socket;
  std::string address;
  std::string log_directory;
  bool tied_to_agent = false;  // Under `npuward run`, no agent comes back: stop when it has gone.
  bool in_pod = false;
};

// Carries out what the launcher's core decides.
class LauncherService {
 public:
  LauncherService(EventLoop& loop, LauncherOptions options, Fd hand_over_listener,
                  std::string hand_over_address);

 private:
  void connect_to_agent();
  void on_agent_message(std::string_view bytes);
  void on_agent_lost();
  void on_signal(int signal);
  void reap_children();
  void continue_sweep();
  void reserve_ports();
  void once_flushed(const std::function<void()>& then, Time at_the_latest);
  [[nodiscard]] std::set<pid_t> with_store_host(std::set<pid_t> pids) const;

  void perform(const InstanceStatus& status);
  void perform(const launcher::Scan& scan);
  void perform(const launcher::Sweep& sweep);
  void perform(const launcher::StartStoreHost& start);
  void perform(const launcher::RenewStore& renew);
  void perform(const launcher::AnswerCaller& answer);
  void perform(const launcher::Exit& exit);
  void perform(const auto& for_a_process) { processes_.perform(for_a_process); }

  EventLoop& loop_;
  LauncherOptions options_;
  CoreDriver<launcher::Core, launcher::Event, launcher::Action> driver_;
  CallerLink caller_;
  Processes processes_;
  StoreHost store_;
  Worker scanner_;
  std::shared_ptr<Channel> agent_;
  std::optional<InstanceOrder> order_;
  std::optional<launcher::Sweep> sweep_;
  bool orphaned_ = false;
  bool running_ = false;
  Subscription signals_;
  Subscription reconnect_;
  Subscription sweep_again_;
  Subscription flush_;
};

}  // namespace npuward
