#include <spdlog/spdlog.h>

#include <csignal>

#include "daemon/agent/line_reader.h"
#include "daemon/agent/sources.h"
#include "daemon/agent/tool_runner.h"
#include "daemon/io/files.h"
#include "daemon/io/process.h"
#include "health/text.h"

namespace npuward {
namespace {

constexpr Duration shortest_back_off = 500ms;
constexpr Duration longest_back_off = 5min;

// Keeps one child listening to libdcmi. The next starts only when the last has gone, so that none pile up in
// a wedged driver.
class EventWatch {
 public:
  explicit EventWatch(const SourceContext& context) : context_(context) { start_after({}); }
  EventWatch(const EventWatch&) = delete;
  EventWatch& operator=(const EventWatch&) = delete;

  ~EventWatch() {
    if (child_) kill_and_collect(*child_);
  }

 private:
  void start_after(Duration delay) {
    timer_ = context_.loop.after(delay, [this] {
      started_ = context_.loop.now();
      if (const auto started = start(); !started) on_end(started.error());
    });
  }

  Result<> start() {
    auto pipe = make_pipe();
    if (!pipe) return fail(pipe.error());
    // The library has standard output to itself.
    auto child = spawn({.arguments = {sensor_program(), "events", context_.settings.event_library},
                        .descriptors = {{3, pipe->write.get()}},
                        .new_session = true,
                        .signal_when_we_die = SIGKILL});
    if (!child) return fail(child.error());
    child_ = std::move(*child);
    lines_.emplace(context_.loop, std::move(pipe->read), [this](std::string_view line) { on_line(line); });
    exit_watch_ = context_.loop.on_readable(child_->exit_fd(), [this] {
      lines_->read_some();
      const int status = child_->reap().value_or(0);
      on_end(trouble_.empty() ? "the listener ended with " + describe_exit(status) : trouble_);
    });
    timer_ = context_.loop.after(context_.probe.timeout, [this] {
      trouble_ = "the library gave no answer within " + format_duration(context_.probe.timeout);
      child_->signal(SIGKILL);
    });
    return {};
  }

  void on_line(std::string_view line) {
    if (auto event = parse_device_event(line)) return context_.tell(std::move(*event));
    if (!line.starts_with("listening")) {
      trouble_ = text::printable(line);
      return;
    }
    timer_.reset();
    last_said_.clear();
    spdlog::info("libdcmi: {}", text::printable(line));
  }

  void on_end(const std::string& why) {
    if (std::exchange(last_said_, why) != why)
      spdlog::warn("libdcmi: no events, but polling goes on: {}", why);
    trouble_.clear();
    exit_watch_.reset();
    lines_.reset();
    child_.reset();
    if (context_.loop.now() - started_ > longest_back_off) back_off_ = shortest_back_off;
    start_after(std::exchange(back_off_, std::min(2 * back_off_, longest_back_off)));
  }

  const SourceContext& context_;
  std::optional<Process> child_;
  std::optional<LineReader> lines_;
  Subscription exit_watch_;
  Subscription timer_;
  Time started_;
  Duration back_off_ = shortest_back_off;
  std::string trouble_;
  std::string last_said_;
};

}  // namespace

Subscription watch_events(const SourceContext& context) {
  return context.settings.event_library.empty() ? nullptr : std::make_shared<EventWatch>(context);
}

}  // namespace npuward
