#include "daemon/controller/store.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/controller/database.h"
#include "daemon/io/files.h"
#include "recovery/controller/unknown_jobs.h"

namespace npuward {
namespace {

using namespace database;

constexpr int incidents_kept_per_job = 1000;

void add_incidents(SQLite::Database& database, const controller::Persist& persist) {
  for (const Incident& incident : persist.closed_incidents) {
    const std::string& job = std::get<controller::JobRecord>(persist.stored.record).uuid;
    execute(database, "REPLACE INTO incidents VALUES (?, ?, ?)", job, incident.number, encode_text(incident));
    execute(database, "DELETE FROM incidents WHERE job = ? AND number <= ?", job,
            incident.number - incidents_kept_per_job);
  }
}

// Gives the number of jobs.
int mark_jobs_unconfirmed(SQLite::Database& database) {
  SQLite::Transaction transaction(database);
  std::map<std::string, controller::Record> jobs;
  for (auto rows = query(database, "SELECT key, body FROM records WHERE key LIKE 'job/%'");
       rows.executeStep();)
    jobs.emplace(rows.getColumn(0).getString(), parse_body<controller::Record>(rows.getColumn(1)));
  for (auto& [key, record] : jobs) {
    auto& job = std::get<controller::JobRecord>(record);
    mark_unconfirmed(job);
    if (job.unconfirmed)
      execute(database, "UPDATE records SET body = ? WHERE key = ?", encode_text(record), key);
  }
  transaction.commit();
  return static_cast<int>(jobs.size());
}

}  // namespace

Store::Store(std::unique_ptr<SQLite::Database> database) : database_(std::move(database)) {}
Store::Store(Store&&) noexcept = default;
Store::~Store() = default;

Result<Store> Store::open(const std::string& file) {
  return guarded("open " + file, [&] { return Store(open_for_writing(file)); })
      .map_error(
          [](const std::string& why) { return why + ". It is left as it was, and running jobs go on."; });
}

std::optional<Store> Store::open_reader() const {
  const std::string& file = database_->getFilename();
  if (file == ":memory:") return std::nullopt;
  return Store(std::make_unique<SQLite::Database>(file, SQLite::OPEN_READONLY, busy_timeout_ms));
}

Result<controller::Core::Start> Store::begin_term(Time now) {
  return guarded("begin a term in the database", [&] {
    controller::Core::Start start;
    for (auto rows = query(*database_, "SELECT version, body FROM records"); rows.executeStep();)
      start.records.push_back(
          {rows.getColumn(0).getInt64(), parse_body<controller::Record>(rows.getColumn(1))});
    // The clock keeps terms growing even if the database is restored from a backup.
    execute(*database_, "UPDATE term SET number = max(number + 1, ?)",
            std::int64_t{now.time_since_epoch() / 1ms});
    start.term = database_->execAndGet("SELECT number FROM term").getInt64();
    return start;
  });
}

Result<Store::Swap> Store::compare_and_swap(const controller::Persist& persist) {
  return guarded("store a decision", [&] {
    const std::int64_t version = persist.stored.version;
    const char* sql = version == 1
                          ? "INSERT OR IGNORE INTO records VALUES (?1, ?2, ?3)"
                          : "UPDATE records SET version = ?2, body = ?3 WHERE key = ?1 AND version = ?2 - 1";
    SQLite::Transaction transaction(*database_);
    if (execute(*database_, sql, persist.key, version, encode_text(persist.stored.record)) != 1)
      return Swap::conflict;
    add_incidents(*database_, persist);
    transaction.commit();
    return Swap::done;
  });
}

Result<> Store::keep_incidents(const controller::Persist& persist) {
  return write_unsynced([&] { add_incidents(*database_, persist); });
}

Result<int> back_up_database(const std::filesystem::path& file, const std::filesystem::path& copy) {
  if (!std::filesystem::exists(file)) return fail("there is no database " + file.string());
  const std::string unfinished = copy.string() + ".unfinished-" + std::to_string(::getpid());
  // Private from the start, since it holds secrets.
  if (const auto made = open_file(unfinished, O_WRONLY | O_CREAT | O_EXCL, 0600); !made)
    return fail_errno("cannot write " + copy.string());
  auto jobs = guarded("back up " + file.string(), [&] {
    execute(*open_for_reading(file), "VACUUM INTO ?", unfinished);
    SQLite::Database written(unfinished, SQLite::OPEN_READWRITE);
    return mark_jobs_unconfirmed(written);
  });
  if (jobs && ::rename(unfinished.c_str(), copy.c_str()) != 0)
    jobs = fail_errno("cannot write " + copy.string());
  ::unlink(unfinished.c_str());
  return jobs;
}

}  // namespace npuward
