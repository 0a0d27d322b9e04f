#include "daemon/controller/database.h"

#include <fmt/core.h>

#include <array>
#include <filesystem>

#include "recovery/controller/records.h"

namespace npuward::database {
namespace {

// Step N makes format N out of format N - 1. A step that has been released never changes.
constexpr std::array migrations{
    R"(CREATE TABLE term (number INTEGER NOT NULL);
       INSERT INTO term VALUES (0);
       CREATE TABLE records (key TEXT PRIMARY KEY, version INTEGER NOT NULL, body TEXT NOT NULL);
       CREATE TABLE events (
         id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, project TEXT NOT NULL, name TEXT NOT NULL,
         node TEXT NOT NULL, body TEXT NOT NULL);
       CREATE INDEX events_of_job ON events (job, node, id);
       CREATE TABLE incidents (
         job TEXT NOT NULL, number INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (job, number));)",
    R"(CREATE TABLE audit (
         id INTEGER PRIMARY KEY AUTOINCREMENT, actor TEXT NOT NULL, body TEXT NOT NULL, outcome TEXT NOT NULL,
         answer TEXT NOT NULL, turn INTEGER);
       CREATE INDEX audit_turns ON audit (actor, outcome, turn);
       CREATE INDEX audit_of_actor ON audit (actor, id);
       CREATE INDEX events_by_name ON events (name, id);
       CREATE INDEX events_by_node ON events (node, id);
       CREATE TABLE recordings (
         id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL,
         UNIQUE (job, number));)"};
constexpr int format_version = migrations.size();

int version_of(SQLite::Database& database) { return database.execAndGet("PRAGMA user_version").getInt(); }

void check(SQLite::Database& database) {
  const int version = version_of(database);
  if (version > format_version) {
    throw std::runtime_error(
        fmt::format("a newer npuward wrote it: its format is version {}, and this release reads up to {}",
                    version, format_version));
  }
  if (version <= 0) {
    if (version == 0 && database.execAndGet("SELECT count(*) FROM sqlite_master").getInt() == 0) return;
    throw std::runtime_error("it is some other program's database");
  }
  if (const std::string verdict = database.execAndGet("PRAGMA quick_check(1)").getString(); verdict != "ok")
    throw std::runtime_error("it is damaged: " + verdict.substr(verdict.rfind('\n') + 1));
  for (auto records = query(database, "SELECT key, body FROM records"); records.executeStep();) {
    if (const auto record = decode_text<controller::Record>(records.getColumn(1).getString()); !record)
      throw std::runtime_error(
          fmt::format("its record {} is damaged: {}", records.getColumn(0).getString(), record.error()));
  }
}

void migrate(SQLite::Database& database, const std::string& file) {
  const int version = version_of(database);
  if (version == format_version) return;
  if (version > 0) {
    // The release before cannot read what follows, so this is the way back.
    const std::string copy = fmt::format("{}.v{}", file, version);
    std::filesystem::remove(copy);
    execute(database, "VACUUM INTO ?", copy);
  }
  SQLite::Transaction transaction(database);
  for (int step = version; step < format_version; ++step) database.exec(migrations.at(step));
  database.exec(fmt::format("PRAGMA user_version = {}", format_version));
  transaction.commit();
}

}  // namespace

std::unique_ptr<SQLite::Database> open_for_reading(const std::string& file) {
  auto database = std::make_unique<SQLite::Database>(file, SQLite::OPEN_READONLY, busy_timeout_ms);
  check(*database);
  return database;
}

std::unique_ptr<SQLite::Database> open_for_writing(const std::string& file) {
  // Merely closing a writable connection would fold the write-ahead log into the file.
  if (file != ":memory:" && std::filesystem::exists(file)) open_for_reading(file);
  auto database =
      std::make_unique<SQLite::Database>(file, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, busy_timeout_ms);
  database->exec(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216");
  migrate(*database, file);
  return database;
}

}  // namespace npuward::database
