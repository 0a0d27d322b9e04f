#pragma once

// A model of a job's ranks: their groups, steps and checkpoints, with or without the trainer library.

#include <set>

#include "recovery/launcher/events.h"
#include "tests/simulation/rules.h"
#include "tests/simulation/timeline.h"

namespace npuward::simulation {

struct Script {
  enum class OnSigterm { save, die, ignore };
  bool uses_library = false;
  bool is_sharded = false;  // No rank can get its state from another.
  OnSigterm on_sigterm = OnSigterm::save;
  int steps = 300;
  int checkpoint_every = 50;
  Duration step_time = 100ms;
  Duration save_time = 500ms;
  Duration collective_timeout = 30min;
};

struct RankProcess {
  enum class State {
    standby,
    starting,
    idle,
    forming,
    training,
    pausing,
    stopping,
    dumping,
    finishing,
    dead
  };
  std::function<void(rank::Report)> say;
  std::function<void(launcher::ExitStatus)> on_exit;
  std::string node;
  std::string instance;
  int pid = 0;
  int rank = 0;
  int world_size = 0;
  int generation = 0;
  State state = State::standby;
  std::optional<int> step;  // Of the whole state that it holds.
  bool is_warm = false;
  bool hangs = false;  // It makes no progress and obeys nothing.
  bool cannot_die = false;
  bool got_sigkill = false;
  int sigterms = 0;
};
using Rank = std::shared_ptr<RankProcess>;

class Training {
 public:
  Training(Timeline& timeline, Script script) : timeline_(timeline), script_(script) {}

  void tell(const Rank& rank, const rank::Order& order);
  void signal(const Rank& rank, int number);
  // A fault inside the rank.
  void raise(const Rank& rank, FailureKind kind);
  // It exits 0, and its peers go on without it.
  void finish_early(const Rank& rank);
  // With no word to its peers, whose collectives then hang.
  static void vanish(const Rank& rank) { rank->state = RankProcess::State::dead; }

  [[nodiscard]] const Script& script() const { return script_; }
  [[nodiscard]] int step() const { return step_; }
  [[nodiscard]] int steps_redone() const { return steps_redone_; }
  [[nodiscard]] bool has_finished() const { return finished_; }
  [[nodiscard]] int checkpoint() const { return checkpoint_; }
  // The newest whose group has come up, and when it did.
  [[nodiscard]] int generation() const { return newest_up_; }
  [[nodiscard]] Time up_since() const { return up_since_; }
  // Empty unless the ranks are in a group that works.
  [[nodiscard]] std::set<std::string> nodes_making_progress() const;

  std::function<void(const Rank&)> on_signal = [](const Rank&) {};
  std::function<void()> on_step = [] {};
  // Ranks on a node in this set cannot reach ranks on any other.
  std::set<std::string> cut_off;
  bool dumps_fail = false;

 private:
  struct Group {
    std::map<int, Rank> ranks;
    bool is_up = false;
    bool is_broken = false;
    Duration blocked_for{};
  };
  void obey(const Rank& rank, const rank::Go& go);
  void obey(const Rank& rank, const rank::Join& join);
  void obey(const Rank& rank, const rank::Leave& leave);
  void obey(const Rank& rank, const rank::Pause& pause);
  void obey(const Rank& rank, const rank::Dump& dump);
  void obey(const Rank& rank, const rank::Preload& preload);
  static void obey(const Rank& rank, const rank::Inspect& inspect);

  void enter_group(const Rank& rank);
  void leave_group(const Rank& rank, int for_generation);
  void break_group(int generation);
  void restore(int generation);
  void take_step(int generation);
  void stop_at_boundary(int generation);
  void commit(int generation, int step, const std::map<int, Rank>& ranks);
  void exit(const Rank& rank, int code, int signal = 0);
  [[nodiscard]] bool can_communicate(const Group& group) const;

  Timeline& timeline_;
  Script script_;
  std::map<int, Group> groups_;
  int newest_up_ = 0;
  Time up_since_;
  int checkpoint_ = 0;
  int step_ = 0;
  int steps_redone_ = 0;
  bool finished_ = false;
};

}  // namespace npuward::simulation
