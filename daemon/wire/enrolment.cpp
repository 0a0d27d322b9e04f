#include "daemon/wire/enrolment.h"

#include "config/identity.h"
#include "daemon/wire/client.h"
#include "daemon/wire/sockets.h"

namespace npuward {
namespace {

// An agent that is stopping waits for it.
constexpr Duration answer_timeout = 5s;

}  // namespace

Result<std::string> ask_introducer(const Token& token, const std::string& controller_endpoint) {
  const std::string endpoint = introducer_endpoint(controller_endpoint);
  const auto answer = Client::connect_as(token.keys(), endpoint, token.introducer_keys().public_key)
                          .and_then([](Client&& client) { return client.ask(Enrol{}, answer_timeout); });
  if (answer && is_key_text(answer->message)) return answer->message;
  return fail("cannot learn the controller's key at " + endpoint +
              "; that port must be open, and the controller's enrolment.tokenFile must hold the same token");
}

tl::expected<std::string, EnrolmentFailure> enrol(const Token& token, const ControllerLink& link,
                                                  const std::string& node) {
  const auto failure = [](std::string reason, bool was_answered) {
    return tl::unexpected(EnrolmentFailure{std::move(reason), was_answered});
  };
  const auto own = read_or_create_key_file(link.key_file);
  if (!own) return failure(own.error(), false);
  const auto reply =
      Client::connect_as(token.keys(), link.endpoint, link.controller_key).and_then([&](Client&& client) {
        return client.exchange(Enrol{own->public_key, node}, answer_timeout);
      });
  if (!reply && reply.error() == key_not_accepted)
    return failure("the controller does not accept the token: it has expired, was revoked, or is mistyped",
                   true);
  if (!reply) return failure(reply.error(), false);
  if (const auto* done = std::get_if<Done>(&*reply)) return done->message;
  const auto* refused = std::get_if<Refused>(&*reply);
  return failure("cannot enrol " + link.key_file.string() + ": " +
                     (refused != nullptr ? refused->reason : "the controller answered another question"),
                 true);
}

}  // namespace npuward
