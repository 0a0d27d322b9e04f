#pragma once

#include <memory>

#include "recovery/controller/controller_core.h"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace npuward {

// The controller's database: records that decisions rest on, and apart from them, history.
// Calls block on the disk, and are for one thread at a time.
class Store {
 public:
  // ":memory:" keeps nothing.
  static Result<Store> open(const std::string& file);
  Store(Store&& other) noexcept;
  ~Store();

  // Begins a new term, and gives it with all records.
  Result<controller::Core::Start> begin_term(Time now);

  enum class Swap { done, conflict };
  Result<Swap> compare_and_swap(const controller::Persist& persist);

  // With a node, the history is that node's and no job's.
  Result<> append(const controller::AppendHistory& history, const std::string& node);
  Result<EventList> read_events(const ListEvents& wanted);
  Result<> add_history(JobDetail& job);

 private:
  explicit Store(std::unique_ptr<SQLite::Database> database);
  std::unique_ptr<SQLite::Database> database_;
};

}  // namespace npuward
