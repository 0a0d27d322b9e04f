#include "daemon/launcher/caller_link.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/io/process.h"
#include "daemon/io/unix_socket.h"
#include "daemon/launcher/descendants.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {
namespace {

// Start scripts use `ulimit`, `umask` and `taskset`, and expect the ranks to inherit them.
void inherit_limits(pid_t caller, mode_t mask) {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_NPROC}) {
    if (rlimit limit{}; ::prlimit(caller, resource, nullptr, &limit) == 0) ::setrlimit(resource, &limit);
  }
  if (cpu_set_t processors; ::sched_getaffinity(caller, sizeof processors, &processors) == 0) {
    ::sched_setaffinity(0, sizeof processors, &processors);
  }
  ::umask(mask);
}

}  // namespace

CallerLink::CallerLink(EventLoop& loop, Fd listener, std::function<void(launcher::Event)> notify)
    : loop_(loop),
      listener_(std::move(listener)),
      notify_(std::move(notify)),
      accepting_(loop.on_readable(listener_.get(), [this] { accept(); })) {}

void CallerLink::accept() {
  Fd socket = accept_connection(listener_.get());
  const ucred peer = peer_of(socket.get());
  if (peer.uid != ::geteuid()) return;
  const auto refuse = [&](const std::string& why) {
    Channel::open(loop_, std::move(socket), {})->send(encode(CallerExit{1, why}));
  };
  // Other jobs may run as the same user.
  if (!is_descendant(peer.pid))
    return refuse("NPUWARD_LAUNCHER names the launcher of a replica that this process is no part of");
  if (caller_) {
    const std::string why = "a replica cannot have two `npuward run` at once";
    refuse(why);
    return notify_(launcher::StopRequested{why, FailureKind::start});
  }
  const auto on_close = [this] {
    const bool had_handed_over = !standard_.empty();
    hang_up();
    if (had_handed_over) notify_(launcher::StopRequested{"`npuward run` was killed inside the replica"});
  };
  caller_ = Channel::open(loop_, std::move(socket),
                          {[this, peer](std::string_view bytes) { on_message(bytes, peer.pid); }, on_close});
}

void CallerLink::on_message(std::string_view bytes, pid_t caller) {
  const auto message = decode<FromCaller>(bytes);
  if (!message) return answer(1, message.error());
  if (const auto* interrupt = std::get_if<Interrupt>(&*message)) {
    return notify_(launcher::StopRequested{"`npuward run` got " + describe_exit(interrupt->signal) +
                                           " inside the replica"});
  }
  const auto& hand_over = std::get<HandOver>(*message);
  standard_ = caller_->take_descriptors();
  if (standard_.size() != 3 || hand_over.ranks.count < 1)
    return answer(1, "the ranks were not handed over whole");
  inherit_limits(caller, hand_over.umask);
  notify_(launcher::HandedOver{hand_over.ranks});
}

int CallerLink::standard_descriptor(int number) const {
  return standard_.empty() ? number : standard_.at(number).get();
}

void CallerLink::answer(int status, const std::string& message) {
  if (caller_) caller_->send(encode(CallerExit{status, message}));
  hang_up();
}

void CallerLink::hang_up() {
  caller_.reset();
  standard_.clear();
}

}  // namespace npuward
