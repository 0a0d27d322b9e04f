#pragma once

#include <sys/socket.h>

#include <filesystem>
#include <map>

#include "daemon/io/process.h"
#include "daemon/wire/channel.h"
#include "recovery/agent/agent_core.h"

namespace npuward {

// This node's launchers. They outlive the agent, so each has a folder under `instances/` by which it is found
// again.
class Launchers {
 public:
  struct Options {
    std::filesystem::path state_directory;
    std::string address;
    bool embedded = false;  // Inside `npuward run`: launchers share our output, and end with us.
  };
  Launchers(EventLoop& loop, Options options, std::function<void(agent::Event)> notify);

  // Opens the socket that launchers connect to, and reports those of earlier runs.
  Result<> open();

  void perform(const agent::StartLauncher& start);
  void perform(const InstanceOrder& order);
  void perform(const agent::KillLauncher& kill);
  void perform(const agent::ForgetLauncher& forget) const;

  [[nodiscard]] bool any_alive() const { return !alive_.empty(); }

 private:
  struct Launcher {
    Process keeper;
    uid_t uid = 0;
    Subscription exit;
    std::shared_ptr<Channel> channel;
    int connection = 0;
  };
  Result<> start(const InstanceOrder& order);
  void adopt(const std::filesystem::path& folder);
  void watch(const std::string& instance, Process keeper, uid_t uid);
  void on_exit(const std::string& instance);
  void accept();
  void on_message(int connection, const ucred& peer, std::string_view bytes);

  EventLoop& loop_;
  Options options_;
  std::function<void(agent::Event)> notify_;
  Fd listener_;
  Subscription accepting_;
  std::map<std::string, Launcher> alive_;
  std::map<int, std::shared_ptr<Channel>> unnamed_;  // Connections that have not yet said whose they are.
  int connections_ = 0;
};

// Whether an instance id is safe as a file name.
bool is_instance_id(std::string_view text);

}  // namespace npuward
