#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/io/event_loop.h"
#include "daemon/io/fd.h"

namespace npuward {

// Length-prefixed messages on a Unix stream socket. It never blocks; a peer that stops reading, or that
// announces an oversized message, is cut off. Its owner may drop it from inside a callback.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  struct Callbacks {
    std::function<void(std::string_view)> on_message;
    std::function<void()> on_close;
  };
  static std::shared_ptr<Channel> open(EventLoop& loop, Fd socket, Callbacks callbacks);
  Channel(EventLoop& loop, Fd socket, Callbacks callbacks);

  // Descriptors can go only with the first message.
  void send(std::string_view message, const std::vector<int>& descriptors = {});
  std::vector<Fd> take_descriptors() { return std::exchange(descriptors_, {}); }
  // Delivers what has arrived, without waiting for the loop to notice it.
  void receive();

 private:
  void flush(const std::vector<int>& descriptors);
  void close();

  EventLoop& loop_;
  Fd socket_;
  Callbacks callbacks_;
  std::string incoming_;
  std::string outgoing_;
  std::vector<Fd> descriptors_;
  Subscription readable_;
  Subscription writable_;
};

}  // namespace npuward
