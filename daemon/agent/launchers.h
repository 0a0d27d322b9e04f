#pragma once

#include <sys/socket.h>

#include <filesystem>
#include <map>
#include <set>

#include "daemon/agent/launcher_start.h"
#include "daemon/io/worker.h"
#include "daemon/wire/channel.h"
#include "recovery/agent/agent_core.h"

namespace npuward {

// This node's launchers. They outlive the agent, so each has a folder under `instances/` by which it is found
// again.
class Launchers {
 public:
  Launchers(EventLoop& loop, LauncherSite site, std::function<void(agent::Event)> notify);

  // Opens the socket that launchers connect to, and reports those of earlier runs.
  Result<> open();

  void perform(const agent::StartLauncher& start);
  void perform(const InstanceOrder& order);
  void perform(const agent::KillLauncher& kill);
  void perform(const agent::ForgetLauncher& forget);

  [[nodiscard]] bool any_alive() const { return !alive_.empty() || !starting_.empty(); }

 private:
  struct Launcher : StartedLauncher {
    Subscription exit;
    std::shared_ptr<Channel> channel;
    int connection = 0;
    std::optional<InstanceStatus> last_words;  // Passed on together with its end.
    std::string refusal;                       // Why we ended it.
  };
  // A connection that has not yet been shown to be a launcher's.
  struct Newcomer {
    std::shared_ptr<Channel> channel;
    ucred peer;
    std::optional<InstanceStatus> status;
    bool is_from_a_pod = false;
  };
  // A pod that runs, and whose launcher has yet to call.
  struct Expected {
    InstanceOrder order;
    Subscription deadline;
  };
  struct Door {
    Fd listener;
    Subscription accepting;
  };
  Result<> open_door(Door& door, const std::filesystem::path& socket);
  void expect(const InstanceOrder& order);
  void give_up_on(const std::string& instance);
  void claim(const std::string& instance, const ucred& caller);
  void adopt(const std::filesystem::path& folder);
  void on_started(const std::string& instance, Result<StartedLauncher> started);
  void watch(const std::string& instance, StartedLauncher started);
  void on_exit(const std::string& instance);
  void finish(const std::string& instance, const std::string& how);
  void accept(const Door& door);
  void on_message(int connection, std::string_view bytes);
  void on_status(int connection, InstanceStatus status);
  void introduce(int connection, const InstanceStatus& status);
  void watch_keeper(const std::string& instance, Launcher& launcher);
  void follow_into_container(const std::string& instance, Launcher& launcher, pid_t keeper);
  void reap_when_it_exits(Process runtime);
  [[nodiscard]] std::filesystem::path folder_of(const std::string& instance) const {
    return site_.state_directory / "instances" / instance;
  }

  EventLoop& loop_;
  LauncherSite site_;
  std::function<void(agent::Event)> notify_;
  Door own_door_;
  Door pods_door_;  // In a folder of its own, which pods mount.
  std::map<std::string, Expected> expected_;
  std::set<std::string> starting_;
  std::map<std::string, Launcher> alive_;
  std::map<int, Newcomer> newcomers_;
  int connections_ = 0;
  std::map<pid_t, Subscription> runtimes_;
  Worker starter_;
  Worker remover_;
};

}  // namespace npuward
