#include "daemon/agent/tool_runner.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "daemon/io/files.h"
#include "daemon/io/process.h"
#include "health/text.h"

namespace npuward {
namespace {

using End = ToolOutcome::End;

// How long a killed process may take to go before it counts as stuck.
constexpr Duration time_to_die = 1s;

// Any member that has not exited.
std::optional<Process> find_group_member(pid_t group) {
  constexpr std::size_t stat_group = 5;
  if (::kill(-group, 0) != 0 && errno == ESRCH) return std::nullopt;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const auto pid = text::number(entry->path().filename().native());
    if (!pid) continue;
    const auto stat = process_stat(*pid);
    if (stat.size() <= stat_group || text::number(stat[stat_group]) != group || !process_start_ticks(*pid)) {
      continue;
    }
    if (auto member = Process::open(*pid)) return std::move(*member);
  }
  return std::nullopt;
}

Result<Fd> filled_pipe(std::string_view content) {
  return make_pipe().and_then([&](Pipe pipe) {
    return write_all(pipe.write.get(), content).map([&] { return std::move(pipe.read); });
  });
}

}  // namespace

std::vector<std::string> shell_arguments(const std::string& directory, const std::string& command) {
  return {"-c", "cd \"$1\" || exit 3; shift\n" + command, "sh", directory};
}

void kill_and_collect(const Process& child, int wait_ms) {
  ::kill(-child.pid(), SIGKILL);
  pollfd exited{.fd = child.exit_fd(), .events = POLLIN};
  ::poll(&exited, 1, wait_ms);
  std::ignore = child.reap();
}

// Running, until the child exits or we give up on it; then dying, until its whole process group has gone.
// The caller is answered at that point, or `time_to_die` after the kill: the call is then stuck.
class ToolRunner::Call {
 public:
  Call(ToolRunner& runner, std::function<void(const ToolOutcome&)> done)
      : runner_(runner), done_(std::move(done)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  ~Call() {
    if (child_) kill_and_collect(*child_, is_stuck() ? 0 : 100);
  }

  void start(std::vector<std::string> command, Duration timeout, std::string_view input) {
    auto output = make_pipe();
    auto errors = make_pipe();
    if (!output || !errors) return refuse(End::not_started, output ? errors.error() : output.error());
    std::map<int, int> descriptors{{1, output->write.get()}, {2, errors->write.get()}};
    const auto given = input.empty() ? Fd() : filled_pipe(input);
    if (!given) return refuse(End::not_started, given.error());
    if (*given) descriptors[0] = given->get();
    auto child = spawn({.arguments = std::move(command),
                        .descriptors = std::move(descriptors),
                        .new_session = true,
                        .signal_when_we_die = SIGKILL});
    if (!child) return refuse(End::not_started, child.error());
    child_ = std::move(*child);
    group_ = child_->pid();
    collect(streams_[0], std::move(output->read));
    collect(streams_[1], std::move(errors->read));
    exit_watch_ = runner_.loop_.on_readable(child_->exit_fd(), [this] { on_child_exit(); });
    deadline_ = runner_.loop_.after(timeout, [this, timeout] {
      give_up(End::timed_out, "gave no answer within " + format_duration(timeout));
    });
  }

  void refuse(End end, std::string detail) {
    outcome_ = {.end = end, .detail = std::move(detail)};
    deadline_ = runner_.loop_.after({}, [this] { finish(); });
  }

  [[nodiscard]] bool is_stuck() const { return !done_; }
  [[nodiscard]] pid_t pid() const { return survivor_ ? survivor_->pid() : group_; }

 private:
  struct Stream {
    std::string& text;
    Fd fd;
    Subscription watch;
  };

  void collect(Stream& stream, Fd fd) {
    stream.fd = std::move(fd);
    ::fcntl(stream.fd.get(), F_SETFL, O_NONBLOCK);
    stream.watch = runner_.loop_.on_readable(stream.fd.get(), [this, &stream] { drain(stream); });
  }

  // Takes what is there, and never waits for the end: a grandchild may hold the pipe open for ever.
  void drain(Stream& stream) {
    std::array<char, 8192> buffer{};
    while (stream.fd) {
      const ssize_t count = TEMP_FAILURE_RETRY(::read(stream.fd.get(), buffer.data(), buffer.size()));
      if (count == 0) stream.watch.reset();
      if (count <= 0) return;
      stream.text.append(buffer.data(), count);
      if (stream.text.size() > output_bytes_max) {
        give_up(End::overflowed, fmt::format("printed more than {} MiB", output_bytes_max >> 20U));
      }
    }
  }

  void give_up(End end, std::string detail) {
    outcome_ = {.end = end, .detail = std::move(detail)};
    kill_group();
  }

  // Only before the child is reaped: until then, no other group can have its number.
  void kill_group() {
    ::kill(-group_, SIGKILL);
    for (Stream& stream : streams_) {
      stream.watch.reset();
      stream.fd.reset();
    }
    deadline_ =
        runner_.loop_.after(time_to_die, [this] { std::exchange(done_, nullptr)(ToolOutcome(outcome_)); });
  }

  void on_child_exit() {
    if (!child_) return;
    for (Stream& stream : streams_) drain(stream);
    if (outcome_.end == End::succeeded) kill_group();
    // There is no status when whoever started us left SIGCHLD ignored.
    const int status = child_->reap().value_or(0);
    child_.reset();
    if (outcome_.end == End::succeeded && status != 0) {
      outcome_.end = End::failed;
      outcome_.detail = describe_exit(status);
      if (WIFEXITED(status)) outcome_.exit_status = WEXITSTATUS(status);
    }
    await_group();
  }

  // The tool may be a wrapper, and the process that is stuck in the driver its child.
  void await_group() {
    survivor_ = find_group_member(group_);
    if (!survivor_) return finish();
    exit_watch_ = runner_.loop_.on_readable(survivor_->exit_fd(), [this] { await_group(); });
  }

  // The callback comes last, because it may destroy the runner.
  void finish() {
    const auto done = std::move(done_);
    const ToolOutcome outcome = std::move(outcome_);
    runner_.calls_.erase(std::ranges::find(runner_.calls_, this, [](const Call& call) { return &call; }));
    if (done) done(outcome);
  }

  ToolRunner& runner_;
  std::function<void(const ToolOutcome&)> done_;
  ToolOutcome outcome_;
  pid_t group_ = 0;
  std::optional<Process> child_;
  std::optional<Process> survivor_;
  std::array<Stream, 2> streams_{{{outcome_.output}, {outcome_.errors}}};
  Subscription exit_watch_;
  Subscription deadline_;
};

ToolRunner::ToolRunner(EventLoop& loop, std::string program) : loop_(loop), program_(std::move(program)) {}
ToolRunner::~ToolRunner() = default;

void ToolRunner::run(std::vector<std::string> arguments, Duration timeout,
                     std::function<void(const ToolOutcome&)> done, std::string_view input) {
  Call& call = calls_.emplace_back(*this, std::move(done));
  if (const auto stuck = std::ranges::find_if(calls_, &Call::is_stuck); stuck != calls_.end()) {
    call.refuse(End::blocked, fmt::format("is stuck: process {} has outlived SIGKILL", stuck->pid()));
    return;
  }
  arguments.insert(arguments.begin(), program_);
  call.start(std::move(arguments), timeout, input);
}

}  // namespace npuward
