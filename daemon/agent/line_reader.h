#pragma once

#include <string>
#include <string_view>

#include "daemon/io/event_loop.h"
#include "daemon/io/fd.h"

namespace npuward {

// Hands over each line of a pipe or a device as it comes. One that is too long is dropped.
class LineReader {
 public:
  LineReader(EventLoop& loop, Fd fd, std::function<void(std::string_view)> on_line);

  // Takes what is there now, without waiting for the loop to.
  void read_some();

 private:
  Fd fd_;
  std::function<void(std::string_view)> on_line_;
  std::string partial_;
  bool is_too_long_ = false;
  Subscription watch_;
};

}  // namespace npuward
