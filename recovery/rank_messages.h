#pragma once

// Between a launcher and its ranks: see docs/rank-protocol.md.

#include <variant>

#include "recovery/instance.h"

namespace npuward::rank {

struct Attached {
  static constexpr std::string_view type = "attached";
  bool recoverable = false;
  NPUWARD_RECORD(Attached, recoverable)
};

struct Joined {
  static constexpr std::string_view type = "joined";
  int generation = 0;
  int step = 0;
  std::string source;
  std::optional<std::string> note;
  NPUWARD_RECORD(Joined, generation, step, source, note)
};

struct Progress {
  static constexpr std::string_view type = "progress";
  int step = 0;
  std::optional<Duration> compute_seconds;
  NPUWARD_RECORD(Progress, step, compute_seconds)
};

struct Failed {
  static constexpr std::string_view type = "failed";
  std::optional<int> generation;
  FailureKind kind = FailureKind::exception;
  std::string text;
  NPUWARD_RECORD(Failed, generation, kind, text)
};

struct Left {
  static constexpr std::string_view type = "left";
  int generation = 0;
  std::optional<int> step;
  bool valid = false;
  NPUWARD_RECORD(Left, generation, step, valid)
};

struct Saved {
  static constexpr std::string_view type = "saved";
  int step = 0;
  NPUWARD_RECORD(Saved, step)
};

struct SaveFailed {
  static constexpr std::string_view type = "saveFailed";
  std::string text;
  NPUWARD_RECORD(SaveFailed, text)
};

struct Stack {
  static constexpr std::string_view type = "stack";
  std::string text;
  bool waiting = false;
  NPUWARD_RECORD(Stack, text, waiting)
};

struct Detached {
  static constexpr std::string_view type = "detached";
};

// The next two come from the standby interpreter, python/npuward/_boot.
struct Preloaded {
  static constexpr std::string_view type = "preloaded";
};

struct Importing {
  static constexpr std::string_view type = "importing";
  ImportContext context;
  NPUWARD_RECORD(Importing, context)
};

using Report = std::variant<Attached, Joined, Progress, Failed, Left, Saved, SaveFailed, Stack, Detached,
                            Preloaded, Importing>;

// The first two are for the standby interpreter.
struct Preload {
  static constexpr std::string_view type = "preload";
  std::vector<std::string> modules;
  Prelude prelude;
  NPUWARD_RECORD(Preload, modules, prelude)
};

struct Go {
  static constexpr std::string_view type = "go";
  Environment environment;
  std::vector<std::string> watch;  // Modules whose first import is to be reported.
  NPUWARD_RECORD(Go, environment, watch)
};

struct Join {
  static constexpr std::string_view type = "join";
  int generation = 0;
  int rank = 0;
  int world_size = 0;
  std::string store_host;
  int store_port = 0;
  bool refresh = false;
  std::optional<int> committed_step;
  NPUWARD_RECORD(Join, generation, rank, world_size, store_host, store_port, refresh, committed_step)
};

struct Leave {
  static constexpr std::string_view type = "leave";
  int generation = 0;
  NPUWARD_RECORD(Leave, generation)
};

struct Pause {
  static constexpr std::string_view type = "pause";
  int generation = 0;
  std::vector<int> leaving;
  NPUWARD_RECORD(Pause, generation, leaving)
};

struct Dump {
  static constexpr std::string_view type = "dump";
  int generation = 0;
  std::vector<int> survivors;
  std::string store_host;
  int store_port = 0;
  NPUWARD_RECORD(Dump, generation, survivors, store_host, store_port)
};

struct Inspect {
  static constexpr std::string_view type = "inspect";
};

using Order = std::variant<Preload, Go, Join, Leave, Pause, Dump, Inspect>;

}  // namespace npuward::rank
