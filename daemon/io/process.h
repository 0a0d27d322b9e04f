#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/job_spec.h"
#include "daemon/io/fd.h"

namespace npuward {

// One process, held by a pidfd or else by its start time, so that a reused pid is not mistaken for it.
class Process {
 public:
  static Result<Process> open(pid_t pid);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Readable once the process has exited: give it to EventLoop::on_readable.
  [[nodiscard]] int exit_fd() const { return fd_.get(); }
  void signal(int number) const;
  // Collects a child that has exited, and gives its wait status.
  [[nodiscard]] std::optional<int> reap() const;
  // The wait status of an exited process that is not our child, if the kernel still tells.
  [[nodiscard]] std::optional<int> peek_status() const;

 private:
  Process(pid_t pid, Fd fd, std::optional<long> start_ticks = {})
      : pid_(pid), fd_(std::move(fd)), start_ticks_(start_ticks) {}
  pid_t pid_;
  Fd fd_;
  std::optional<long> start_ticks_;  // Only where there is no pidfd.
};

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

struct SpawnOptions {
  std::vector<std::string> arguments;      // The first is looked up on the child's PATH.
  std::optional<Environment> environment;  // Absent: ours.
  std::string directory;                   // Empty: ours.
  // The child's descriptor, and ours that it copies. 0 to 2 default to /dev/null; all others are closed.
  std::map<int, int> descriptors;
  bool new_session = false;
  int signal_when_we_die = 0;
  std::optional<Account> account;
  std::filesystem::path cgroup;  // It joins this one, if it is let in.
};

Result<Process> spawn(const SpawnOptions& options);

// "exit status 3" or "SIGKILL"
std::string describe_exit(int wait_status);

Environment current_environment();
std::optional<std::filesystem::path> find_program(const std::string& name, const std::string& search_path);
// The folder of this program, where its companions are too.
std::filesystem::path program_directory();
// Where the Python package and the shims are.
inline std::filesystem::path shared_directory() {
  return program_directory().parent_path() / "share/npuward";
}
// With the pid, this identifies a process across our own restarts. Absent once it has exited.
std::optional<long> process_start_ticks(pid_t pid);
// The fields of /proc/PID/stat, indexed as proc(5) numbers them. Empty if the process is gone.
std::vector<std::string> process_stat(pid_t pid);
constexpr std::size_t stat_state = 3;
constexpr std::size_t stat_start_ticks = 22;

// A file of "PID START_TICKS", by which another program finds the process while it lives.
Result<> record_process(const std::filesystem::path& record, const Process& process);
std::optional<Process> find_recorded_process(const std::filesystem::path& record);

}  // namespace npuward
