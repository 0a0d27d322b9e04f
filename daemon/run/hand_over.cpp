#include "daemon/run/hand_over.h"

#include <sys/stat.h>

#include <csignal>

#include "daemon/io/unix_socket.h"
#include "daemon/wire/channel.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {

Result<int> hand_over(const std::string& launcher_address, const RankCommand& ranks,
                      std::vector<int> stopping_signals) {
  auto socket = connect_unix(launcher_address);
  if (!socket) return fail("cannot reach this replica's launcher: " + socket.error());
  // Anyone can take a free abstract address, and what we send includes our environment.
  if (peer_of(socket->get()).uid != ::geteuid())
    return fail("this replica's launcher belongs to another user");
  EventLoop loop;
  Result<int> outcome = fail("this replica's launcher has gone");
  const auto on_message = [&](std::string_view bytes) {
    outcome = decode<CallerExit>(bytes).and_then([](const CallerExit& exit) {
      return exit.message.empty() ? Result<int>(exit.status) : fail(exit.message);
    });
    loop.stop();
  };
  const auto launcher = Channel::open(loop, std::move(*socket), {on_message, [&] { loop.stop(); }});
  stopping_signals.insert(stopping_signals.end(), {SIGINT, SIGTERM});
  const Subscription signals = loop.on_signal(
      stopping_signals, [&](int signal) { launcher->send(encode(FromCaller(Interrupt{signal}))); });
  launcher->send(encode(FromCaller(HandOver{ranks, ::umask(0)})),
                 {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
  loop.run();
  return outcome;
}

}  // namespace npuward
