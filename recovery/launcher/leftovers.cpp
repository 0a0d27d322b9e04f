#include "recovery/launcher/leftovers.h"

#include <csignal>

namespace npuward::launcher {

void Leftovers::on(const Exited& exited) {
  if (dying_.erase(exited.key) > 0) last_exit_ = context_.now;
}

void Leftovers::on(const Scanned& scanned) { scanned_ = scanned; }

bool Leftovers::clear(Key rank) {
  if (!dying_.empty() || scanned_.began < last_exit_) return false;
  for (const ProcessInfo& process : scanned_.processes) {
    if (process.origin != rank) continue;
    const Key key = *dying_.insert(context_.new_key()).first;
    context_.actions.emplace_back(Track{key, process.pid, process.start_ticks});
    context_.actions.emplace_back(Signal{key, SIGKILL});
  }
  return dying_.empty();
}

}  // namespace npuward::launcher
