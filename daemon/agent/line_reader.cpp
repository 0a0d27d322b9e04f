#include "daemon/agent/line_reader.h"

#include <array>

namespace npuward {
namespace {

// /dev/kmsg gives one record for each read, and refuses a buffer that is too small for it.
constexpr std::size_t longest_line = 8192;
// Then the loop gets a turn, however fast the lines come.
constexpr int reads_at_once = 64;

}  // namespace

LineReader::LineReader(EventLoop& loop, Fd fd, std::function<void(std::string_view)> on_line)
    : fd_(std::move(fd)),
      on_line_(std::move(on_line)),
      watch_(loop.on_readable(fd_.get(), [this] { read_some(); })) {}

void LineReader::read_some() {
  std::array<char, longest_line> buffer{};
  for (int reads = 0; reads < reads_at_once; ++reads) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd_.get(), buffer.data(), buffer.size()));
    // The kernel has overwritten records before we got to them.
    if (count < 0 && errno == EPIPE) continue;
    if (count == 0 || (count < 0 && errno != EAGAIN)) watch_.reset();
    if (count <= 0) return;
    for (const char letter : std::string_view(buffer.data(), count)) {
      if (letter == '\n') {
        if (!std::exchange(is_too_long_, false)) on_line_(partial_);
        partial_.clear();
      } else if (partial_.size() < longest_line) {
        partial_ += letter;
      } else {
        is_too_long_ = true;
      }
    }
  }
}

}  // namespace npuward
