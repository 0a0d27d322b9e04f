#include "daemon/controller/server.h"

#include <spdlog/spdlog.h>

#include <array>
#include <zmq_addon.hpp>

#include "config/identity.h"
#include "config/text.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {
namespace {

constexpr std::size_t most_unsent_bytes = 4 * message_size_limit;
constexpr std::size_t largest_enrolment = 4096;
// A node's health and labels go into every list of nodes, which has to fit in one message.
constexpr std::size_t largest_node_description = std::size_t{256} * 1024;
constexpr std::size_t most_instances = 4096;
constexpr std::size_t longest_complaint = 300;
constexpr Duration complaint_interval = 1min;
constexpr int most_strangers_named = 10;

Result<> check_report(const NodeReport& report, std::size_t bytes) {
  if (report.instances.size() > most_instances)
    return fail(fmt::format("its report lists over {} instances", most_instances));
  if (bytes > largest_node_description &&
      encode(FromAgent(NodeReport{.health = report.health, .labels = report.labels})).size() >
          largest_node_description) {
    return fail("its health and labels are over the limit of 256 KiB");
  }
  // It goes into other nodes' variables and files, and to the fence command.
  return check_address(report.address);
}

template <class Variant>
std::size_t log_bytes_in(const Variant& answer) {
  const auto* chunk = std::get_if<LogChunk>(&answer);
  return chunk == nullptr ? 0 : chunk->bytes.size();
}

// Counts itself in `unsent` for as long as ZeroMQ holds it.
zmq::message_t counted_frame(std::string bytes, const std::shared_ptr<std::atomic<std::size_t>>& unsent) {
  struct Held {
    std::string bytes;
    std::shared_ptr<std::atomic<std::size_t>> unsent;
  };
  *unsent += bytes.size();
  auto* held = new Held{std::move(bytes), unsent};
  const auto release = [](void* /*data*/, void* hint) {
    const std::unique_ptr<Held> sent(static_cast<Held*>(hint));
    *sent->unsent -= sent->bytes.size();
  };
  return {held->bytes.data(), held->bytes.size(), release, held};
}

}  // namespace

Server::Server(EventLoop& loop, const ControllerSettings& settings, const std::string& secret_key,
               ControllerService& service, std::string name_label)
    : loop_(loop),
      keyring_(settings.principals),
      service_(service),
      name_label_(std::move(name_label)),
      monitor_(monitor_socket(context_, router_, ZMQ_EVENT_DISCONNECTED)),
      handshakes_(loop, authenticator_, [this] { authenticate(); }),
      messages_(loop, router_, [this] { receive(); }),
      disconnections_(loop, monitor_, [this] { notice_disconnections(); }) {
  authenticator_.set(zmq::sockopt::linger, 0);
  authenticator_.bind("inproc://zeromq.zap.01");
  configure_listener(router_, secret_key);
  router_.set(zmq::sockopt::zap_domain, "npuward");
  router_.bind(settings.listen);
}

Server::~Server() { stop_monitoring(router_); }

// The service is not told of a disconnection, which would be evidence that the node has died.
void Server::learn(const controller::KeyRecord& key) {
  const controller::KeyRecord& known = keyring_.load(key);
  const auto route = routes_.find(known.name);
  if (!known.revoked || route == routes_.end() || route->second.speaker->key != &known) return;
  nodes_by_descriptor_.erase(route->second.descriptor);
  routes_.erase(route);
}

// ZeroMQ's authentication protocol, RFC 27.
void Server::authenticate() {
  const auto frames = receive_frames(authenticator_);
  std::array<char, 41> key{};
  if (frames.size() == 7 && frames[6].size() == 32)
    zmq_z85_encode(key.data(), frames[6].data<std::uint8_t>(), 32);
  const std::string user_id = key.data();
  const controller::KeyRecord* known = keyring_.find(user_id);
  const bool is_valid = known != nullptr && known->is_valid(loop_.now());
  if (!is_valid) note_stranger(user_id, frames.at(3).to_string_view());
  const std::array<std::string, 6> reply{
      "1.0", frames.at(1).to_string(), is_valid ? "200" : "400", "", user_id, ""};
  std::vector<zmq::const_buffer> buffers;
  buffers.reserve(reply.size());
  for (const std::string& frame : reply) buffers.push_back(zmq::buffer(frame));
  zmq::send_multipart(authenticator_, buffers);
}

void Server::note_stranger(const std::string& key, std::string_view address) {
  if (++strangers_ == 1) {
    strangers_summary_ = loop_.after(complaint_interval, [this] {
      if (const int more = std::exchange(strangers_, 0) - most_strangers_named; more > 0)
        spdlog::warn("refused {} more key(s) in the last minute", more);
    });
  }
  if (strangers_ > most_strangers_named) return;
  if (const controller::KeyRecord* known = keyring_.find(key)) {
    spdlog::warn("refused the {} key of {} from {}", known->revoked ? "revoked" : "expired", known->name,
                 address);
  } else {
    spdlog::warn("refused the unknown key {} from {}", key, address);
  }
}

void Server::receive() {
  auto frames = receive_frames(router_);
  if (frames.size() != 2) return;
  const char* user_id = zmq_msg_gets(frames[1].handle(), "User-Id");
  const controller::KeyRecord* key = keyring_.find(user_id == nullptr ? "" : user_id);
  if (key == nullptr) return;
  Speaker& speaker = speakers_[key->id];
  speaker.key = key;
  Message message{frames[0].to_string(), zmq_msg_get(frames[1].handle(), ZMQ_SRCFD), frames[1].to_string(),
                  loop_.now()};
  if (!name_label_.empty()) return hear(speaker, message);
  speaker.turnstile.push(std::move(message));
  serve(speaker);
}

void Server::serve(Speaker& speaker) {
  const Time now = loop_.now();
  while (const auto excess = speaker.turnstile.take_excess(now))
    refuse(speaker, *excess, "this key is sending more than its share; slow down, and try again");
  while (const auto message = speaker.turnstile.take(now)) hear(speaker, *message);
  schedule(speaker);
}

void Server::schedule(Speaker& speaker) {
  const Time turn = speaker.turnstile.next_turn();
  speaker.next_turn = turn == Time::max()
                          ? nullptr
                          : loop_.at(std::max(turn, loop_.now()), [this, &speaker] { serve(speaker); });
}

void Server::hear(Speaker& speaker, const Message& message) {
  if (speaker.key->revoked) return refuse(speaker, message, "this key is revoked");
  if (speaker.key->access == Access::node) return hear_node(speaker, message);
  hear_request(speaker, message);
}

void Server::hear_request(Speaker& speaker, const Message& message) {
  const controller::KeyRecord& key = *speaker.key;
  speaker.turnstile.charge(loop_.now(), message.bytes.size());
  const bool is_token = key.access == Access::token;
  if (is_token && message.bytes.size() > largest_enrolment)
    return refuse(speaker, message, "the request is too large");
  auto request = decode<NumberedRequest>(message.bytes);
  if (!request) return refuse(speaker, message, "the controller cannot read the request: " + request.error());
  if (is_token && !std::holds_alternative<Enrol>(request->request))
    return refuse(speaker, message, "a token can do nothing but enrol");
  service_.ask({key.name, key.access, key.run_as}, std::move(request->request),
               [this, &speaker, route = message.route, number = request->number,
                question = speaker.turnstile.open_question(loop_.now())](Reply answer) {
                 speaker.turnstile.close_question(question);
                 reply(speaker, route, number,
                       speaker.key->revoked ? Refused{"this key is revoked"} : std::move(answer));
                 schedule(speaker);
               });
}

void Server::hear_node(Speaker& speaker, const Message& message) {
  auto heard = decode<FromAgent>(message.bytes);
  const auto* answer = heard ? std::get_if<NodeAnswer>(&*heard) : nullptr;
  speaker.turnstile.charge(loop_.now(), message.bytes.size(),
                           answer == nullptr ? 0 : log_bytes_in(answer->result));
  if (!heard) {
    // An agent of another version learns ours from the first byte, and a command learns why it is not served.
    reply(speaker, message.route, 0, Refused{"this is the key of a node, which makes no requests"});
    return refuse(speaker, message, heard.error());
  }
  auto* report = std::get_if<NodeReport>(&*heard);
  if (const auto fits = report == nullptr ? Result<>() : check_report(*report, message.bytes.size()); !fits) {
    // It is silent from now on, but plainly alive, and so must not be fenced.
    service_.disconnected(speaker.key->name);
    return refuse(speaker, message, fits.error());
  }

  const std::string node =
      name_label_.empty() || report == nullptr ? speaker.key->name : report->labels[name_label_];
  if (NodeRoute& known = routes_[node]; known.id != message.route) {
    // A new connection can have the descriptor of one whose end we have not yet heard of.
    notice_disconnections();
    nodes_by_descriptor_.erase(known.descriptor);
    known = {message.route, message.descriptor, &speaker};
    nodes_by_descriptor_[known.descriptor] = node;
  } else if (known.descriptor < 0) {
    // Last words from a closed connection would make the node seem alive.
    return;
  }
  service_.receive(node, std::move(*heard));
}

void Server::refuse(Speaker& speaker, const Message& message, const std::string& why) {
  const std::string brief = why.substr(0, longest_complaint);
  if (speaker.key->access != Access::node) reply(speaker, message.route, 0, Refused{brief});
  if (loop_.now() < speaker.quiet_until) return;
  speaker.quiet_until = loop_.now() + complaint_interval;
  // A decoder's words can quote the peer's.
  std::string line = brief;
  std::ranges::replace_if(
      line, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  spdlog::warn("dropping messages from {}: {}", speaker.key->name, line);
}

void Server::reply(Speaker& speaker, const std::string& route, std::int64_t number, Reply reply) {
  const std::size_t log_bytes = log_bytes_in(reply);
  std::string bytes = encode(NumberedReply{number, std::move(reply)});
  // A refusal to listen is free, or a flood would be paid for long after it has ended.
  if (number != 0 || bytes.size() > 2 * longest_complaint)
    speaker.turnstile.charge(loop_.now(), bytes.size(), log_bytes);
  if (bytes.size() > message_size_limit)
    bytes = encode(NumberedReply{number, Refused{"the answer is over the limit of 16 MiB; ask for less"}});
  send(speaker, route, std::move(bytes));
}

void Server::notice_disconnections() {
  while (const auto event = next_link_event(monitor_)) {
    const auto lost = nodes_by_descriptor_.extract(event->value);
    if (!lost) continue;
    routes_[lost.mapped()].descriptor = -1;
    service_.disconnected(lost.mapped());
  }
}

// Another peer could claim the routing id of a connection that has closed.
void Server::send_to_node(const std::string& node, const ToAgent& message) {
  const auto route = routes_.find(node);
  if (route != routes_.end() && route->second.descriptor >= 0)
    send(*route->second.speaker, route->second.id, encode(message));
}

// What a peer is too slow to take is dropped, so that it harms only itself.
void Server::send(Speaker& speaker, const std::string& route, std::string bytes) {
  // The peer would hang up.
  if (bytes.size() > message_size_limit)
    return spdlog::error("dropped a message of {} bytes, which is over the limit", bytes.size());
  if (name_label_.empty() && *speaker.unsent + bytes.size() > most_unsent_bytes) return;
  send_routed(router_, route, counted_frame(std::move(bytes), speaker.unsent));
  messages_.check();
}

}  // namespace npuward
