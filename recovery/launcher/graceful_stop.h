#pragma once

#include <map>

#include "recovery/launcher/events.h"

namespace npuward::launcher {

// Sends each rank the job's stop signal once, and records what became of it.
class GracefulStop {
 public:
  explicit GracefulStop(Context& context) : context_(context) {}

  void signal(Key key, const RankStatus& rank, bool handles_sigterm);
  void on_saved(Key key);
  void on_exit(const Exited& exited);
  // Whoever is left is being killed.
  void expire();

 private:
  struct Signalled {
    RankStop stop;
    Time at;
    bool handles_sigterm = false;
    bool confirms_saves = false;
    bool confirmed = false;
  };
  void conclude(Signalled& signalled, SaveOutcome outcome, std::string exit);

  Context& context_;
  std::map<Key, Signalled> signalled_;
};

}  // namespace npuward::launcher
