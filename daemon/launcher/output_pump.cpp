#include "daemon/launcher/output_pump.h"

#include <poll.h>

#include <thread>
#include <vector>

#include "daemon/io/files.h"

namespace npuward {
namespace {

constexpr std::size_t chunk_size = 65536;
// Progress bars and prompts end in no newline.
constexpr int partial_line_patience_ms = 20;

}  // namespace

std::shared_ptr<OutputPump> OutputPump::start(Fd source, std::vector<Fd> logs, Fd output,
                                              SecretStream secrets) {
  auto pump =
      std::make_shared<OutputPump>(std::move(source), std::move(logs), std::move(output), std::move(secrets));
  std::thread([pump] { pump->run(); }).detach();
  return pump;
}

bool OutputPump::is_idle() const {
  pollfd unread{.fd = source_.get(), .events = POLLIN};
  return ended_ || (::poll(&unread, 1, 0) == 0 && !busy_);
}

void OutputPump::await_idle(Duration at_most) const {
  constexpr auto pause = std::chrono::microseconds(200);
  const auto deadline = std::chrono::steady_clock::now() + at_most;
  while (!is_idle() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(pause);
}

void OutputPump::run() {
  std::vector<char> chunk(chunk_size);
  std::string pending;
  for (bool open = true; open;) {
    pollfd readable{.fd = source_.get(), .events = POLLIN};
    std::size_t ready = pending.size();
    if (TEMP_FAILURE_RETRY(::poll(&readable, 1, pending.empty() ? -1 : partial_line_patience_ms)) > 0) {
      busy_ = true;
      const ssize_t count = TEMP_FAILURE_RETRY(::read(source_.get(), chunk.data(), chunk.size()));
      open = count > 0;
      const std::string_view bytes = secrets_.pass(std::string_view(chunk.data(), open ? count : 0));
      // A full disk or a closed pipe loses output, but must not stop training.
      for (const Fd& log : logs_) std::ignore = write_all(log.get(), bytes);
      if (output_) pending += bytes;
      ready = pending.find_last_of("\r\n") + 1;
      if (!open || pending.size() - ready > chunk_size) ready = pending.size();
    }
    std::ignore = write_all(output_.get(), std::string_view(pending).substr(0, ready));
    pending.erase(0, ready);
    busy_ = !pending.empty();
  }
  output_.reset();
  logs_.clear();
  ended_ = true;
}

}  // namespace npuward
