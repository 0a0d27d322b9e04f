#pragma once

#include <memory>

#include "recovery/controller/controller_core.h"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace npuward {

inline std::filesystem::path database_file(const ControllerSettings& settings) {
  return settings.state_directory / "npuward.db";
}

// The controller's database: records that decisions rest on, and apart from them, history.
// Calls block on the disk, and are for one thread at a time.
class Store {
 public:
  // ":memory:" keeps nothing.
  static Result<Store> open(const std::string& file);
  Store(Store&& other) noexcept;
  ~Store();

  // A second connection, for another thread to read history. Absent for a store in memory.
  [[nodiscard]] std::optional<Store> open_reader() const;

  // Begins a new term, and gives it with all records.
  Result<controller::Core::Start> begin_term(Time now);

  enum class Swap { done, conflict };
  Result<Swap> compare_and_swap(const controller::Persist& persist);
  // For a record that is stored elsewhere.
  Result<> keep_incidents(const controller::Persist& persist);

  // The rest is history, in store_history.cpp.

  // With a node, the events are that node's and no job's.
  Result<> append_events(const controller::AppendHistory& history, const std::string& node);
  Result<EventList> read_events(const ListEvents& wanted);
  Result<JobDetail> with_history(JobDetail job);
  Result<> forget(const controller::ForgetJob& job);

  Result<std::int64_t> begin_audit(const AuditEntry& entry);
  // `id` is 0 if the beginning could not be written.
  Result<> end_audit(std::int64_t id, const AuditEntry& entry, const Reply& reply);
  Result<AuditList> read_audit(const ListAudit& wanted);

  Result<> keep_recording(const std::string& job, int incident, const std::string& bytes);
  Result<std::string> read_recording(const std::string& job, int incident);

 private:
  explicit Store(std::unique_ptr<SQLite::Database> database);
  Result<> write_unsynced(const std::function<void()>& write);

  std::unique_ptr<SQLite::Database> database_;
};

// A whole copy of a database that may be in use. Gives the number of jobs in it.
Result<int> back_up_database(const std::filesystem::path& file, const std::filesystem::path& copy);

}  // namespace npuward
