#include "daemon/io/event_loop.h"

#include <fcntl.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace npuward {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;
using boost::system::error_code;

// Handlers hold these weakly, and strongly only while the callback runs.
template <class Source>
struct Watched {
  Source source;
  std::function<void()> callback;
};

void await_ready(const std::shared_ptr<Watched<Descriptor>>& watched, Descriptor::wait_type readiness) {
  watched->source.async_wait(readiness, [weak = std::weak_ptr(watched), readiness](const error_code& error) {
    const auto alive = weak.lock();
    if (error || !alive) return;
    alive->callback();
    await_ready(alive, readiness);
  });
}

Subscription watch(asio::io_context& io, int fd, Descriptor::wait_type readiness,
                   std::function<void()> callback) {
  // A copy, so that one descriptor can have two watchers and its owner can close it at any time.
  auto watched = std::make_shared<Watched<Descriptor>>(
      Watched<Descriptor>{Descriptor(io, ::fcntl(fd, F_DUPFD_CLOEXEC, 0)), std::move(callback)});
  await_ready(watched, readiness);
  return watched;
}

struct Signals {
  Signals(asio::io_context& io, std::function<void(int)> on_signal)
      : set(io), callback(std::move(on_signal)) {}
  asio::signal_set set;
  std::function<void(int)> callback;
};

void await_signal(const std::shared_ptr<Signals>& signals) {
  signals->set.async_wait([weak = std::weak_ptr(signals)](const error_code& error, int signal) {
    const auto alive = weak.lock();
    if (error || !alive) return;
    alive->callback(signal);
    await_signal(alive);
  });
}

}  // namespace

struct EventLoop::Context {
  asio::io_context io{1};
  std::chrono::steady_clock::time_point steady_start = std::chrono::steady_clock::now();
  Time wall_start = std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
};

EventLoop::EventLoop() : context_(std::make_unique<Context>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto until_stopped = asio::make_work_guard(context_->io);
  context_->io.run();
  context_->io.restart();
}

void EventLoop::stop() { context_->io.stop(); }

void EventLoop::post(std::function<void()> work) { asio::post(context_->io, std::move(work)); }

Time EventLoop::now() const {
  return context_->wall_start +
         std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now() - context_->steady_start);
}

Subscription EventLoop::on_readable(int fd, std::function<void()> callback) {
  return watch(context_->io, fd, Descriptor::wait_read, std::move(callback));
}

Subscription EventLoop::on_writable(int fd, std::function<void()> callback) {
  return watch(context_->io, fd, Descriptor::wait_write, std::move(callback));
}

Subscription EventLoop::on_signal(const std::vector<int>& signals, std::function<void(int)> callback) {
  auto watched = std::make_shared<Signals>(context_->io, std::move(callback));
  for (const int signal : signals) watched->set.add(signal);
  await_signal(watched);
  return watched;
}

Subscription EventLoop::at(Time deadline, std::function<void()> callback) {
  using Timer = Watched<asio::steady_timer>;
  auto timer = std::make_shared<Timer>(
      Timer{asio::steady_timer(context_->io, context_->steady_start + (deadline - context_->wall_start)),
            std::move(callback)});
  timer->source.async_wait([weak = std::weak_ptr(timer)](const error_code& error) {
    if (const auto alive = weak.lock(); alive && !error) alive->callback();
  });
  return timer;
}

}  // namespace npuward
