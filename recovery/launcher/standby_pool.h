#pragma once

#include "recovery/launcher/events.h"

namespace npuward::launcher {

// Starts ranks: from an interpreter that has done its imports when there is one, else cold.
//
// A standby must import as the script would, so it is started only once a cold rank has shown what the script
// changes first. Scripts that import none of the preloaded modules get no standbys.
class StandbyPool {
 public:
  explicit StandbyPool(Context& context) : context_(context) {}

  // Drops standbys that were made for another command.
  void serve(const RankCommand& command);
  void learn(int local_rank, const ImportContext& context, bool rank_started_warm);
  void adopt_preludes(const std::vector<Prelude>& preludes);

  struct Start {
    Key key;
    int pid = 0;  // 0 until Started.
    bool warm = false;
  };
  Start start_rank(int local_rank);
  // Imports compete with a rank that is starting up, so refilling waits unless told that it need not.
  void refill(bool at_once);
  void drain();

  void on(const Started& started);
  void on(const Exited& exited);
  void on_preloaded(Key key);

  [[nodiscard]] std::vector<Key> keys() const;
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] std::vector<Prelude> preludes() const;

 private:
  struct Standby {
    Key key;
    int pid = 0;
    bool ready = false;
  };
  struct Slot {
    std::optional<Standby> standby;
    Prelude prelude;
    Time fill_after;
    int setbacks = 0;  // Standbys in a row that died, or proved unlike a cold start.
  };
  [[nodiscard]] static bool wants_standby(const Slot& slot);
  Key spawn(int local_rank);
  void discard(Slot& slot);
  Slot* slot_of(Key key);

  Context& context_;
  RankCommand command_;
  std::vector<Slot> slots_;
};

}  // namespace npuward::launcher
