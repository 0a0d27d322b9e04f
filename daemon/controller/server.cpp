#include "daemon/controller/server.h"

#include <spdlog/spdlog.h>

#include <array>
#include <zmq_addon.hpp>

#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {
namespace {

std::vector<zmq::message_t> receive_frames(zmq::socket_t& socket) {
  std::vector<zmq::message_t> frames;
  std::ignore = zmq::recv_multipart(socket, std::back_inserter(frames), zmq::recv_flags::dontwait);
  return frames;
}

}  // namespace

Server::Server(EventLoop& loop, const ControllerSettings& settings, const std::string& secret_key,
               ControllerService& service, std::string name_label)
    : principals_(settings.principals),
      service_(service),
      name_label_(std::move(name_label)),
      monitor_(monitor_socket(context_, router_, ZMQ_EVENT_DISCONNECTED)),
      handshakes_(loop, authenticator_, [this] { authenticate(); }),
      messages_(loop, router_, [this] { receive(); }),
      disconnections_(loop, monitor_, [this] { notice_disconnections(); }) {
  authenticator_.set(zmq::sockopt::linger, 0);
  authenticator_.bind("inproc://zeromq.zap.01");
  configure_link(router_);
  router_.set(zmq::sockopt::backlog, 4096);
  router_.set(zmq::sockopt::zap_domain, "npuward");
  router_.set(zmq::sockopt::curve_server, true);
  router_.set(zmq::sockopt::curve_secretkey, secret_key);
  router_.bind(settings.listen);
}

// ZeroMQ's authentication protocol, RFC 27.
void Server::authenticate() {
  const auto frames = receive_frames(authenticator_);
  std::array<char, 41> key{};
  if (frames.size() == 7 && frames[6].size() == 32)
    zmq_z85_encode(key.data(), frames[6].data<std::uint8_t>(), 32);
  const std::string user_id = key.data();
  const bool known = principals_.contains(user_id);
  if (!known) spdlog::warn("refused the unknown key {} from {}", user_id, frames.at(3).to_string_view());
  const std::array<std::string, 6> reply{"1.0", frames.at(1).to_string(), known ? "200" : "400", "", user_id,
                                         ""};
  std::vector<zmq::const_buffer> buffers;
  buffers.reserve(reply.size());
  for (const std::string& frame : reply) buffers.push_back(zmq::buffer(frame));
  zmq::send_multipart(authenticator_, buffers);
}

void Server::receive() {
  auto frames = receive_frames(router_);
  if (frames.size() != 2) return;
  const char* key = zmq_msg_gets(frames[1].handle(), "User-Id");
  const auto speaker = principals_.find(key == nullptr ? "" : key);
  if (speaker == principals_.end()) return;
  const Principal& principal = speaker->second;
  const std::string route = frames[0].to_string();

  if (principal.access != Access::node) {
    auto request = decode<NumberedRequest>(frames[1].to_string_view());
    if (!request) return send(route, encode(NumberedReply{0, Refused{request.error()}}));
    return service_.ask(principal, std::move(request->request),
                        [this, route, number = request->number](Reply reply) {
                          send(route, encode(NumberedReply{number, std::move(reply)}));
                        });
  }

  auto message = decode<FromAgent>(frames[1].to_string_view());
  if (!message) return spdlog::warn("dropped a message from {}: {}", principal.name, message.error());
  auto* report = std::get_if<NodeReport>(&*message);
  const std::string node =
      name_label_.empty() || report == nullptr ? principal.name : report->labels[name_label_];
  if (Peer& known = routes_[node]; known.id != route) {
    // A new connection can have the descriptor of one whose end we have not yet heard of.
    notice_disconnections();
    nodes_by_descriptor_.erase(known.descriptor);
    known = {route, zmq_msg_get(frames[1].handle(), ZMQ_SRCFD)};
    nodes_by_descriptor_[known.descriptor] = node;
  } else if (known.descriptor < 0) {
    // Last words from a closed connection would make the node seem alive.
    return;
  }
  service_.receive(node, std::move(*message));
}

void Server::notice_disconnections() {
  while (const auto event = next_link_event(monitor_)) {
    const auto lost = nodes_by_descriptor_.extract(event->value);
    if (!lost) continue;
    routes_[lost.mapped()].descriptor = -1;
    service_.disconnected(lost.mapped());
  }
}

void Server::send_to_node(const std::string& node, const ToAgent& message) {
  if (const auto route = routes_.find(node); route != routes_.end()) send(route->second.id, encode(message));
}

// A router drops what a peer is too slow to take, so that peer harms only itself.
void Server::send(const std::string& route, const std::string& bytes) {
  zmq::send_multipart(router_, std::array{zmq::buffer(route), zmq::buffer(bytes)}, zmq::send_flags::dontwait);
  messages_.check();
}

}  // namespace npuward
