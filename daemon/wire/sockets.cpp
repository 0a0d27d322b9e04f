#include "daemon/wire/sockets.h"

#include <atomic>
#include <cstring>
#include <zmq_addon.hpp>

#include "config/text.h"
#include "daemon/wire/codec.h"

namespace npuward {
namespace {

void configure_link(zmq::socket_t& socket) {
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::ipv6, true);
  socket.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(message_size_limit));
  // Without these, a peer that lost power would hold its connection for many minutes. ZeroMQ's own heartbeats
  // will not do: 4.3.4 aborts when one is due on a connection that has closed with its queue full.
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, 5);
  socket.set(zmq::sockopt::tcp_keepalive_intvl, 5);
  socket.set(zmq::sockopt::tcp_maxrt, 15000);
}

}  // namespace

void configure_listener(zmq::socket_t& router, const std::string& secret_key) {
  configure_link(router);
  router.set(zmq::sockopt::backlog, 4096);
  // For each connection. Beyond it, TCP holds the peer back.
  router.set(zmq::sockopt::rcvhwm, 8);
  router.set(zmq::sockopt::curve_server, true);
  router.set(zmq::sockopt::curve_secretkey, secret_key);
}

std::vector<zmq::message_t> receive_frames(zmq::socket_t& socket) {
  std::vector<zmq::message_t> frames;
  std::ignore = zmq::recv_multipart(socket, std::back_inserter(frames), zmq::recv_flags::dontwait);
  return frames;
}

void send_routed(zmq::socket_t& router, const std::string& route, zmq::message_t frame) {
  router.send(zmq::buffer(route), zmq::send_flags::dontwait | zmq::send_flags::sndmore);
  router.send(frame, zmq::send_flags::dontwait);
}

Dealer::Dealer(zmq::context_t& context) : socket(context, zmq::socket_type::dealer) {}
Dealer::~Dealer() { stop_monitoring(socket); }

Result<Dealer> dial_controller(zmq::context_t& context, const ControllerLink& link, bool queue_while_down) {
  return read_key_file(link.key_file).and_then([&](const KeyPair& own) {
    return dial_as(context, own, link.endpoint, link.controller_key, queue_while_down);
  });
}

Result<Dealer> dial_as(zmq::context_t& context, const KeyPair& own, const std::string& endpoint,
                       const std::string& controller_key, bool queue_while_down) {
  try {
    Dealer dealer(context);
    configure_link(dealer.socket);
    // With IPv6 on, ZeroMQ would try only the first address of a name that has both kinds.
    dealer.socket.set(zmq::sockopt::ipv6, endpoint.find('[') != std::string::npos);
    // With several, a message must not be queued for one that will never listen.
    const auto endpoints = split_list(endpoint);
    dealer.socket.set(zmq::sockopt::immediate, !queue_while_down || endpoints.size() > 1);
    dealer.socket.set(zmq::sockopt::reconnect_ivl_max, 1000);
    dealer.socket.set(zmq::sockopt::curve_serverkey,
                      controller_key.empty() ? own.public_key : controller_key);
    dealer.socket.set(zmq::sockopt::curve_publickey, own.public_key);
    dealer.socket.set(zmq::sockopt::curve_secretkey, own.secret_key);
    dealer.monitor = monitor_socket(context, dealer.socket,
                                    ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                                        ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
                                        ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_DISCONNECTED);
    for (const std::string_view each : endpoints) dealer.socket.connect(std::string(each));
    return dealer;
  } catch (const zmq::error_t& error) {
    return fail("cannot use the controller's endpoint " + endpoint + " and key: " + error.what());
  }
}

zmq::socket_t monitor_socket(zmq::context_t& context, zmq::socket_t& socket, int events) {
  static std::atomic<int> monitors = 0;
  const std::string endpoint = "inproc://monitor-" + std::to_string(++monitors);
  if (zmq_socket_monitor(socket.handle(), endpoint.c_str(), events) != 0) throw zmq::error_t();
  zmq::socket_t monitor(context, zmq::socket_type::pair);
  monitor.set(zmq::sockopt::linger, 0);
  // A full queue here would block ZeroMQ's I/O thread.
  monitor.set(zmq::sockopt::rcvhwm, 0);
  monitor.connect(endpoint);
  return monitor;
}

void stop_monitoring(zmq::socket_t& socket) {
  if (socket) zmq_socket_monitor(socket.handle(), nullptr, 0);
}

std::optional<LinkEvent> next_link_event(zmq::socket_t& monitor) {
  const auto frames = receive_frames(monitor);
  if (frames.empty()) return std::nullopt;
  std::uint16_t kind = 0;
  std::int32_t value = 0;
  std::memcpy(&kind, frames.front().data(), sizeof kind);
  std::memcpy(&value, frames.front().data<char>() + sizeof kind, sizeof value);
  return LinkEvent{kind, value};
}

std::string_view handshake_problem(const LinkEvent& event) {
  switch (event.kind) {
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
      return key_not_accepted;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
      return "the handshake failed; check the controller's endpoint and public key";
    default:
      return {};
  }
}

Inbox::Inbox(EventLoop& loop, zmq::socket_t& socket, std::function<void()> receive_one)
    : loop_(loop),
      socket_(socket),
      receive_one_(std::move(receive_one)),
      readable_(loop.on_readable(socket.get(zmq::sockopt::fd), [this] { drain(); })) {
  check();
}

void Inbox::check() {
  if (pending_check_) return;
  pending_check_ = loop_.after({}, [this] {
    pending_check_.reset();
    drain();
  });
}

void Inbox::drain() {
  // In batches, so that a flood does not starve the rest of the loop.
  for (int batch = 0; batch < 256; ++batch) {
    if ((socket_.get(zmq::sockopt::events) & ZMQ_POLLIN) == 0) return;
    receive_one_();
  }
  check();
}

}  // namespace npuward
