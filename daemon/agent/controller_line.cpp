#include "daemon/agent/controller_line.h"

#include <spdlog/spdlog.h>

#include <sstream>

#include "daemon/io/files.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/enrolment.h"

namespace npuward {
namespace {

constexpr Duration retry_delay = 3s;
constexpr const char* connected = "connected";

// The endpoint and the key of the controller that this node has enrolled with.
std::filesystem::path enrolment_file(const AgentSettings& settings) {
  return settings.state_directory / "enrolment";
}

// The settings come first, then the token, then what was learnt before.
ControllerLink known_link(const AgentSettings& settings, const Token& token) {
  ControllerLink link;
  std::istringstream(read_file(enrolment_file(settings)).value_or("")) >> link.endpoint >>
      link.controller_key;
  link.key_file = settings.link.key_file;
  for (const ControllerLink& source : {ControllerLink{token.endpoint, token.controller_key}, settings.link}) {
    if (!source.endpoint.empty()) link.endpoint = source.endpoint;
    if (!source.controller_key.empty()) link.controller_key = source.controller_key;
  }
  return link;
}

Result<ControllerLink> enrol_node(const AgentSettings& settings) {
  const auto token = read_token_file(settings.token_file);
  if (!token) return fail(token.error());
  ControllerLink link = known_link(settings, *token);
  if (link.controller_key.empty()) {
    const auto key = ask_introducer(*token, link.endpoint);
    if (!key) return fail(key.error());
    link.controller_key = *key;
  }
  if (const auto enrolled = enrol(*token, link, settings.node); !enrolled)
    return fail(enrolled.error().reason);
  return replace_file(enrolment_file(settings), link.endpoint + '\n' + link.controller_key + '\n').map([&] {
    return link;
  });
}

}  // namespace

ControllerLine::ControllerLine(EventLoop& loop, const AgentSettings& settings, Callbacks callbacks)
    : loop_(loop),
      settings_(settings),
      callbacks_(std::move(callbacks)),
      link_(settings.link),
      enroller_(loop) {}

Result<> ControllerLine::open() {
  if (settings_.token_file.empty()) return dial();
  const auto token = read_token_file(settings_.token_file);
  link_ = known_link(settings_, token.value_or(Token{}));
  if (std::filesystem::exists(enrolment_file(settings_)) && std::filesystem::exists(link_.key_file))
    return dial();
  if (!token) return fail(token.error());
  if (link_.endpoint.empty())
    return fail("a standing token does not say where the controller is; set controller.endpoint");
  return read_or_create_key_file(link_.key_file).map([this](const KeyPair&) { enrol(); });
}

Result<> ControllerLine::dial() {
  return dial_controller(context_, link_, false).map([this](Dealer&& dealer) {
    messages_.reset();
    link_events_.reset();
    dealer_.emplace(std::move(dealer));
    messages_.emplace(loop_, dealer_->socket, [this] { receive(); });
    link_events_.emplace(loop_, dealer_->monitor, [this] { on_link_event(); });
  });
}

void ControllerLine::enrol() {
  enroller_.run([this] { return enrol_node(settings_); },
                [this](const Result<ControllerLink>& link) {
                  const auto dialled = link.and_then([this](const ControllerLink& learnt) {
                    link_ = learnt;
                    return dial();
                  });
                  say(dialled ? "enrolled as " + settings_.node : dialled.error());
                  if (!dialled) try_again(true);
                });
}

// ZeroMQ never reconnects after a refusal, though an operator may yet add the key.
void ControllerLine::try_again(bool was_refused) {
  retry_ = loop_.after(retry_delay, [this, was_refused] {
    if (was_refused && !settings_.token_file.empty()) return enrol();
    if (const auto dialled = dial(); !dialled) {
      say(dialled.error());
      try_again(was_refused);
    }
  });
}

void ControllerLine::send(const FromAgent& message) {
  if (!dealer_) return;
  dealer_->socket.send(zmq::buffer(encode(message)), zmq::send_flags::dontwait);
  messages_->check();
}

void ControllerLine::receive() {
  zmq::message_t frame;
  if (!dealer_->socket.recv(frame, zmq::recv_flags::dontwait)) return;
  auto message = decode<ToAgent>(frame.to_string_view());
  if (message) return callbacks_.on_message(std::move(*message));
  say("cannot read its messages: " + message.error());
}

void ControllerLine::on_link_event() {
  const auto event = next_link_event(dealer_->monitor);
  if (!event) return;
  if (event->kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
    retry_.reset();
    say(connected);
    callbacks_.on_reached();
  } else if (event->kind == ZMQ_EVENT_DISCONNECTED) {
    const bool was_connected = last_said_ == connected;
    if (was_connected) say("disconnected; training continues");
    callbacks_.on_lost();
    // Nor does ZeroMQ reconnect after it has hung up on a message.
    if (was_connected) try_again(false);
  } else if (const auto problem = handshake_problem(*event); !problem.empty()) {
    say(std::string(problem));
    try_again(problem == key_not_accepted);
  }
}

void ControllerLine::say(const std::string& news) {
  if (std::exchange(last_said_, news) != news) spdlog::info("controller {}: {}", link_.endpoint, news);
}

}  // namespace npuward
