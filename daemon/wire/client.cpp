#include "daemon/wire/client.h"

#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"
#include "daemon/wire/sockets.h"

namespace npuward {

struct Client::Connection {
  KeyPair own;
  std::string endpoint;
  std::string controller_key;
  zmq::context_t context;
  std::optional<Dealer> dealer;
  std::int64_t last_number = 0;

  Result<> dial() {
    return dial_as(context, own, endpoint, controller_key, true).map([this](Dealer&& dialled) {
      dealer.emplace(std::move(dialled));
    });
  }

  Result<Reply> converse(Dealer& line, std::string_view unsent, Duration timeout) const {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    const std::string controller = "the controller at " + endpoint;
    std::vector<zmq::pollitem_t> items{{line.socket.handle(), 0, ZMQ_POLLIN, 0},
                                       {line.monitor.handle(), 0, ZMQ_POLLIN, 0}};
    while (true) {
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
      if (left <= 0ms) return fail("no answer from " + controller + " within " + format_duration(timeout));
      if (!unsent.empty() && line.socket.send(zmq::buffer(unsent), zmq::send_flags::dontwait)) unsent = {};
      items.front().events = unsent.empty() ? ZMQ_POLLIN : ZMQ_POLLOUT;
      zmq_poll(items.data(), static_cast<int>(items.size()), left.count());
      if (zmq::message_t frame; line.socket.recv(frame, zmq::recv_flags::dontwait)) {
        auto reply = decode<NumberedReply>(frame.to_string_view());
        if (!reply) return fail("cannot read the answer of " + controller + ": " + reply.error());
        // A request that could not be read is answered under number 0.
        if (reply->number == last_number || reply->number == 0) return std::move(reply->reply);
      }
      while (const auto event = next_link_event(line.monitor)) {
        if (event->kind == ZMQ_EVENT_DISCONNECTED) return fail("lost the connection to " + controller);
        if (const auto problem = handshake_problem(*event); !problem.empty())
          return fail(std::string(problem));
      }
    }
  }
};

Client::Client(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

Result<Client> Client::connect(const ControllerLink& link) {
  return read_key_file(link.key_file).and_then([&](const KeyPair& own) {
    return connect_as(own, link.endpoint, link.controller_key);
  });
}

Result<Client> Client::connect_as(const KeyPair& own, const std::string& endpoint,
                                  const std::string& controller_key) {
  auto connection = std::make_unique<Connection>();
  connection->own = own;
  connection->endpoint = endpoint;
  connection->controller_key = controller_key;
  if (const auto dialled = connection->dial(); !dialled) return fail(dialled.error());
  return Client(std::move(connection));
}

Result<Reply> Client::exchange(const Request& request, Duration timeout) {
  auto& dealer = connection_->dealer;
  if (!dealer) {
    if (const auto dialled = connection_->dial(); !dialled) return fail(dialled.error());
  }
  const std::string bytes = encode(NumberedRequest{++connection_->last_number, request});
  if (bytes.size() > message_size_limit) return fail("the request is over the limit of 16 MiB");
  auto reply = connection_->converse(*dealer, bytes, timeout);
  // A request reported as failed must not be delivered later.
  if (!reply) dealer.reset();
  return reply;
}

}  // namespace npuward
