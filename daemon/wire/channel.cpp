#include "daemon/wire/channel.h"

#include <arpa/inet.h>

#include <cstring>

#include "daemon/io/unix_socket.h"
#include "daemon/wire/codec.h"

namespace npuward {
namespace {

using Length = std::uint32_t;

}  // namespace

Channel::Channel(EventLoop& loop, Fd socket, Callbacks callbacks)
    : loop_(loop), socket_(std::move(socket)), callbacks_(std::move(callbacks)) {}

std::shared_ptr<Channel> Channel::open(EventLoop& loop, Fd socket, Callbacks callbacks) {
  auto channel = std::make_shared<Channel>(loop, std::move(socket), std::move(callbacks));
  channel->readable_ = loop.on_readable(channel->socket_.get(), [self = channel.get()] { self->receive(); });
  return channel;
}

void Channel::send(std::string_view message, const std::vector<int>& descriptors) {
  if (!socket_) return;
  if (outgoing_.size() > message_size_limit) {
    // The end of input that follows closes the channel, outside the caller's stack.
    ::shutdown(socket_.get(), SHUT_RDWR);
    return;
  }
  const Length length = htonl(static_cast<Length>(message.size()));
  outgoing_.append(reinterpret_cast<const char*>(&length), sizeof length).append(message);
  flush(descriptors);
}

void Channel::flush(const std::vector<int>& descriptors) {
  const ssize_t sent = send_with_descriptors(socket_.get(), outgoing_, descriptors);
  if (sent >= 0) {
    outgoing_.erase(0, sent);
  } else if (errno != EAGAIN) {
    outgoing_.clear();
  }
  if (outgoing_.empty()) {
    writable_.reset();
  } else if (!writable_) {
    writable_ = loop_.on_writable(socket_.get(), [this] { flush({}); });
  }
}

void Channel::receive() {
  const auto self = shared_from_this();
  const auto still_wanted = [&] { return self.use_count() > 1 && socket_; };
  // Enough reads to empty a socket's buffer, and few enough that a flood lets the loop turn.
  for (int reads = 0; reads < 32 && still_wanted(); ++reads) {
    const ssize_t count = receive_with_descriptors(socket_.get(), incoming_, descriptors_);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) return close();
    while (incoming_.size() >= sizeof(Length) && still_wanted()) {
      Length length = 0;
      std::memcpy(&length, incoming_.data(), sizeof length);
      length = ntohl(length);
      if (length > message_size_limit) return close();
      if (incoming_.size() < sizeof length + length) break;
      const std::string message = incoming_.substr(sizeof length, length);
      incoming_.erase(0, sizeof length + length);
      callbacks_.on_message(message);
    }
  }
}

void Channel::close() {
  readable_.reset();
  writable_.reset();
  socket_.reset();
  if (callbacks_.on_close) callbacks_.on_close();
}

}  // namespace npuward
