#include "daemon/controller/introducer.h"

#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {

Introducer::Introducer(EventLoop& loop, const std::string& endpoint, const Token& token,
                       const std::string& controller_key)
    : answer_(encode(NumberedReply{0, Done{controller_key}})),
      questions_(loop, router_, [this] { answer(); }) {
  configure_listener(router_, token.introducer_keys().secret_key);
  router_.set(zmq::sockopt::maxmsgsize, std::int64_t{4096});
  router_.bind(endpoint);
}

void Introducer::answer() {
  const auto frames = receive_frames(router_);
  if (!frames.empty()) send_routed(router_, frames.front().to_string(), zmq::message_t(answer_));
}

}  // namespace npuward
