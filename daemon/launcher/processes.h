#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "daemon/io/process.h"
#include "daemon/launcher/caller_link.h"
#include "daemon/launcher/output_pump.h"

namespace npuward {

// The replica's processes that the core knows by key: starts them, talks to them and reports their exits.
class Processes {
 public:
  struct Options {
    std::filesystem::path log_directory;  // Empty: no logs are kept.
    std::string hand_over_address;
    bool in_pod = false;  // Our output goes to the kubelet, so the log has to be a copy.
  };
  Processes(EventLoop& loop, Options options, const CallerLink& caller,
            std::function<void(launcher::Event)> notify);

  void perform(const launcher::StartCommand& start);
  void perform(const launcher::WriteFiles& write) const;
  void perform(const launcher::StartRank& start);
  void perform(const launcher::AdoptRank& adopt);
  void perform(const launcher::TellRank& tell);
  void perform(const launcher::Track& track);
  void perform(const launcher::Signal& signal);
  void perform(const launcher::EmptyStashes& empty);

  // Handles the exit of a child of ours. False if it has no key.
  bool on_child_exit(pid_t pid);
  [[nodiscard]] std::set<pid_t> pids_of(const std::vector<launcher::Key>& keys) const;
  [[nodiscard]] std::set<pid_t> standby_pids() const;
  [[nodiscard]] bool output_is_flushed() const;
  // Grows whenever the replica prints anything, if its output goes to files.
  [[nodiscard]] std::int64_t output_bytes() const;

 private:
  struct Entry {
    Process process;
    bool is_standby = false;
    bool leads_group = false;
    Subscription exit;
    std::shared_ptr<Channel> channel;
    std::vector<Fd> unread_output;  // Its stdout and stderr, until it is adopted.
    std::filesystem::path log;
    std::int64_t log_start = 0;
    std::int64_t log_when_tracked = 0;
  };
  Entry& watch(launcher::Key key, Process process);
  Entry* start(launcher::Key key, SpawnOptions options);
  void fail_to_start(launcher::Key key, const std::string& why);
  void on_exit(launcher::Key key);
  std::shared_ptr<OutputPump> pump(Fd source, std::vector<Fd> logs, Fd output);
  int stash(int local_rank);

  EventLoop& loop_;
  Options options_;
  const CallerLink& caller_;
  std::function<void(launcher::Event)> notify_;
  std::map<launcher::Key, Entry> entries_;
  std::map<int, Fd> stashes_;
  std::vector<std::shared_ptr<OutputPump>> pumps_;
  std::shared_ptr<OutputPump> command_pump_;  // Null while the command writes straight to its log.
  std::vector<std::string> secrets_;
  std::int64_t attempt_log_start_ = 0;
  std::filesystem::path log_copies_;
};

}  // namespace npuward
