#include "daemon/io/process.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <sstream>

#include "daemon/io/exit_watch.h"
#include "daemon/io/files.h"

namespace npuward {
namespace {

// PIDFD_GET_INFO of Linux 6.15, which older headers lack.
struct PidfdInfo {
  std::uint64_t mask;
  std::uint64_t cgroup;
  std::array<std::uint32_t, 11> ids;
  std::int32_t wait_status;
};
constexpr std::uint64_t pidfd_info_exit = 1U << 3U;
constexpr unsigned long pidfd_get_info = _IOWR(0xFF, 11, PidfdInfo);

constexpr std::size_t stat_wait_status = 52;

enum class SpawnStep { prepare, change_account, change_directory, execute };
struct SpawnError {
  SpawnStep step;
  int error;
};

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Everything that the child needs, allocated before the fork.
struct ChildPlan {
  std::string program;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  std::vector<std::pair<int, int>> descriptors;  // Ordered by the child's number.
  pid_t parent;
  std::vector<int> to_close;
  Fd cgroup_members;
};

// The child's way to close what we inherited is close_range, which needs Linux 5.11. Before that it needs a
// list.
std::vector<int> descriptors_to_close() {
  std::vector<int> open;
  if (::close_range(~0U, ~0U, CLOSE_RANGE_CLOEXEC) == 0) return open;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; !error && entry != end;
       entry.increment(error)) {
    open.push_back(std::stoi(entry->path().filename()));
  }
  return open;
}

bool place_descriptors(ChildPlan& plan, int& report_fd) {
  auto& descriptors = plan.descriptors;
  // Sources move out of the way first, since one may sit where another has to go.
  const int first_free = descriptors.back().first + 1;
  report_fd = ::fcntl(report_fd, F_DUPFD_CLOEXEC, first_free);
  for (auto& [target, source] : descriptors) source = ::fcntl(source, F_DUPFD_CLOEXEC, first_free);
  ::close_range(0, ~0U, CLOSE_RANGE_CLOEXEC);
  for (const int open : plan.to_close) ::fcntl(open, F_SETFD, FD_CLOEXEC);
  return std::ranges::all_of(descriptors,
                             [](const auto& move) { return ::dup2(move.second, move.first) >= 0; });
}

// Runs between fork and exec, so it makes only async-signal-safe calls. Returns only on failure.
SpawnStep become_child(const SpawnOptions& options, ChildPlan& plan, int& report_fd) {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  if (options.new_session) ::setsid();
  if (plan.cgroup_members) std::ignore = ::write(plan.cgroup_members.get(), "0", 1);
  if (!place_descriptors(plan, report_fd)) return SpawnStep::prepare;
  if (const auto& account = options.account) {
    if (::setgroups(account->groups.size(), account->groups.data()) != 0 || ::setgid(account->gid) != 0 ||
        ::setuid(account->uid) != 0) {
      return SpawnStep::change_account;
    }
  }
  if (options.signal_when_we_die != 0) {
    ::prctl(PR_SET_PDEATHSIG, options.signal_when_we_die);
    if (::getppid() != plan.parent) return SpawnStep::prepare;
  }
  if (!options.directory.empty() && ::chdir(options.directory.c_str()) != 0)
    return SpawnStep::change_directory;
  ::execve(plan.program.c_str(), plan.arguments.data(), plan.environment.data());
  return SpawnStep::execute;
}

std::string describe_step(SpawnStep step, const SpawnOptions& options) {
  if (step == SpawnStep::change_account) return "cannot switch to the job's account";
  if (step == SpawnStep::change_directory) return "cannot enter " + options.directory;
  return "cannot run " + options.arguments.front();
}

}  // namespace

Result<Process> Process::open(pid_t pid) {
  Fd fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (fd) return Process(pid, std::move(fd));
  const std::string refusal = "cannot watch process " + std::to_string(pid);
  // Linux before 5.3 lacks the call, and the seccomp profiles of that time forbid it.
  if (errno != ENOSYS && errno != EPERM) return fail_errno(refusal);
  const auto stat = process_stat(pid);
  if (stat.size() <= stat_start_ticks) return fail_errno(refusal, ESRCH);
  const long start_ticks = std::stol(stat[stat_start_ticks]);
  return watch_exit(pid, start_ticks).map([&](Fd&& exit) {
    return Process(pid, std::move(exit), start_ticks);
  });
}

void Process::signal(int number) const {
  if (!start_ticks_) {
    ::syscall(SYS_pidfd_send_signal, fd_.get(), number, nullptr, 0);
  } else if (const auto stat = process_stat(pid_);
             stat.size() > stat_start_ticks && std::stol(stat[stat_start_ticks]) == start_ticks_) {
    ::kill(pid_, number);
  }
}

std::optional<int> Process::reap() const {
  int status = 0;
  if (::waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
  return status;
}

std::optional<int> Process::peek_status() const {
  // A zombie shows its status on any kernel; once its parent has collected it, only a recent one remembers.
  const auto stat = process_stat(pid_);
  if (stat.size() > stat_wait_status && stat[stat_state] == "Z") return std::stoi(stat[stat_wait_status]);
  PidfdInfo info{.mask = pidfd_info_exit};
  if (::ioctl(fd_.get(), pidfd_get_info, &info) != 0 || (info.mask & pidfd_info_exit) == 0)
    return std::nullopt;
  return info.wait_status;
}

Result<Process> spawn(const SpawnOptions& options) {
  if (options.arguments.empty()) return fail("there is no command to run");
  Environment environment = options.environment ? *options.environment : current_environment();
  const std::string& name = options.arguments.front();
  const auto path = environment.find("PATH");
  const auto program = name.find('/') != std::string::npos
                           ? name
                           : find_program(name, path == environment.end() ? "/usr/bin:/bin" : path->second);
  if (!program) return fail("cannot run " + name + ": it is not on the PATH");

  const auto null = open_file("/dev/null", O_RDWR);
  if (!null) return fail(null.error());
  auto report = make_pipe();
  if (!report) return fail(report.error());
  std::map<int, int> descriptors = options.descriptors;
  for (int standard = 0; standard < 3; ++standard) descriptors.emplace(standard, null->get());
  std::vector<std::string> arguments = options.arguments;
  std::vector<std::string> assignments;
  for (const auto& [key, value] : environment) assignments.emplace_back(key).append("=").append(value);
  ChildPlan plan{
      *program,   c_strings(arguments),  c_strings(assignments), {descriptors.begin(), descriptors.end()},
      ::getpid(), descriptors_to_close()};
  if (!options.cgroup.empty())
    plan.cgroup_members = open_file(options.cgroup / "cgroup.procs", O_WRONLY).value_or(Fd());

  // Until the child has reset its handlers, a signal meant for it would run one of ours.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = ::fork();
  if (pid == 0) {
    int report_fd = report->write.get();
    const SpawnError error{become_child(options, plan, report_fd), errno};
    ::_exit(::write(report_fd, &error, sizeof error) < 0 ? 126 : 127);
  }
  const int fork_error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return fail_errno("cannot run " + name, fork_error);

  report->write.reset();
  SpawnError error{};
  if (TEMP_FAILURE_RETRY(::read(report->read.get(), &error, sizeof error)) <= 0) return Process::open(pid);
  ::waitpid(pid, nullptr, 0);
  return fail_errno(describe_step(error.step, options), error.error);
}

std::string describe_exit(int wait_status) {
  if (WIFEXITED(wait_status)) return "exit status " + std::to_string(WEXITSTATUS(wait_status));
  const char* name = ::sigabbrev_np(WTERMSIG(wait_status));
  return name != nullptr ? std::string("SIG") + name : "signal " + std::to_string(WTERMSIG(wait_status));
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const char* equals = std::strchr(*entry, '=')) {
      environment.emplace(std::string(*entry, equals - *entry), equals + 1);
    }
  }
  return environment;
}

std::optional<std::filesystem::path> find_program(const std::string& name, const std::string& search_path) {
  std::istringstream directories(search_path);
  for (std::string directory; std::getline(directories, directory, ':');) {
    const auto candidate = std::filesystem::path(directory.empty() ? "." : directory) / name;
    std::error_code ignored;
    if (::access(candidate.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(candidate, ignored)) {
      return std::filesystem::absolute(candidate, ignored);
    }
  }
  return std::nullopt;
}

std::filesystem::path program_directory() {
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  // In our packages, what the kernel runs is the loader in libexec: see packaging/trampoline.cpp.
  return folder.filename() == "libexec" ? folder.parent_path() / "bin" : folder;
}

std::vector<std::string> process_stat(pid_t pid) {
  const std::string text = read_file("/proc/" + std::to_string(pid) + "/stat").value_or("");
  // The name, in brackets, may itself hold spaces and brackets.
  const auto name_start = text.find('(');
  const auto name_end = text.rfind(')');
  if (name_end == std::string::npos) return {};
  std::vector<std::string> fields{"", std::to_string(pid),
                                  text.substr(name_start + 1, name_end - name_start - 1)};
  std::istringstream rest(text.substr(name_end + 1));
  for (std::string field; rest >> field;) fields.push_back(field);
  return fields;
}

std::optional<long> process_start_ticks(pid_t pid) {
  const auto stat = process_stat(pid);
  if (stat.size() <= stat_start_ticks || stat[stat_state] == "Z") return std::nullopt;
  return std::stol(stat[stat_start_ticks]);
}

Result<> record_process(const std::filesystem::path& record, const Process& process) {
  const std::string text = std::to_string(process.pid()) + ' ' +
                           std::to_string(process_start_ticks(process.pid()).value_or(0)) + '\n';
  return replace_file(record, text, 0644, Durability::none);
}

std::optional<Process> find_recorded_process(const std::filesystem::path& record) {
  pid_t pid = 0;
  long start_ticks = 0;
  if (!(std::istringstream(read_file(record).value_or("")) >> pid >> start_ticks)) return std::nullopt;
  // Opened before it is checked, so that the pid cannot change hands in between.
  auto process = Process::open(pid);
  if (!process || process_start_ticks(pid) != start_ticks) return std::nullopt;
  return *std::move(process);
}

}  // namespace npuward
