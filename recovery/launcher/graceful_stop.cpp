#include "recovery/launcher/graceful_stop.h"

#include <csignal>

namespace npuward::launcher {

void GracefulStop::signal(Key key, const RankStatus& rank, bool handles_sigterm) {
  const Signalled signalled{.stop = {.rank = rank.rank, .pid = rank.pid},
                            .at = context_.now,
                            .handles_sigterm = handles_sigterm,
                            .confirms_saves = rank.recoverable && rank.phase != RankPhase::detached};
  if (signalled_.emplace(key, signalled).second)
    context_.actions.emplace_back(Signal{key, context_.order.launch.stop_signal});
}

void GracefulStop::on_saved(Key key) {
  if (signalled_.contains(key)) signalled_.at(key).confirmed = true;
}

void GracefulStop::on_exit(const Exited& exited) {
  auto entry = signalled_.extract(exited.key);
  if (!entry) return;
  Signalled& signalled = entry.mapped();
  // Without a confirmation, all we can see is that a handler ran and ended the process in an orderly way.
  const auto& status = exited.status;
  const bool orderly = status ? status->is_success() || status->code == 128 + SIGTERM ||
                                    status->code == 128 + context_.order.launch.stop_signal
                              : signalled.handles_sigterm;
  const bool saved = signalled.confirmed || (orderly && !signalled.confirms_saves);
  conclude(signalled, saved ? SaveOutcome::saved : SaveOutcome::not_saved, status ? status->text : "");
}

void GracefulStop::expire() {
  for (auto& [key, signalled] : signalled_) conclude(signalled, SaveOutcome::killed, "SIGKILL");
  signalled_.clear();
}

void GracefulStop::conclude(Signalled& signalled, SaveOutcome outcome, std::string exit) {
  signalled.stop.outcome = outcome;
  signalled.stop.exit = std::move(exit);
  signalled.stop.signal_to_exit = context_.now - signalled.at;
  context_.status.stops.push_back(signalled.stop);
}

}  // namespace npuward::launcher
