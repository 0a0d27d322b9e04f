#include "daemon/controller/store.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <fmt/core.h>

#include "daemon/wire/codec_definitions.h"

namespace npuward {
namespace {

constexpr int format_version = 1;
constexpr int events_kept_per_job = 2000;
constexpr int events_kept_per_node = 100;
constexpr int most_events_listed = 10000;
constexpr int incidents_kept_per_job = 1000;

constexpr const char* schema = R"(
  CREATE TABLE term (number INTEGER NOT NULL);
  INSERT INTO term VALUES (0);
  CREATE TABLE records (key TEXT PRIMARY KEY, version INTEGER NOT NULL, body TEXT NOT NULL);
  CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, project TEXT NOT NULL, name TEXT NOT NULL,
    node TEXT NOT NULL, body TEXT NOT NULL);
  CREATE INDEX events_of_job ON events (job, node, id);
  CREATE TABLE incidents (job TEXT NOT NULL, number INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (job, number));
)";

template <class Work>
auto guarded(const char* what, Work work) -> Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::exception& error) {
    return fail(fmt::format("cannot {}: {}", what, error.what()));
  }
}

template <class... Values>
void bind_all(SQLite::Statement& statement, const Values&... values) {
  int position = 0;
  (statement.bind(++position, values), ...);
}

template <class... Values>
int execute(SQLite::Database& database, const char* sql, const Values&... values) {
  SQLite::Statement statement(database, sql);
  bind_all(statement, values...);
  return statement.exec();
}

template <class Body>
Body parse_body(const SQLite::Column& column) {
  auto body = decode_text<Body>(column.getString());
  if (!body) throw std::runtime_error(body.error());
  return std::move(*body);
}

template <class Body>
std::vector<Body> bodies_of_job(SQLite::Database& database, const char* sql, const std::string& job) {
  SQLite::Statement query(database, sql);
  query.bind(1, job);
  std::vector<Body> bodies;
  while (query.executeStep()) bodies.push_back(parse_body<Body>(query.getColumn(0)));
  return bodies;
}

void prepare(SQLite::Database& database) {
  const int version = database.execAndGet("PRAGMA user_version").getInt();
  if (version > format_version) {
    throw std::runtime_error(
        fmt::format("its format is version {}, and this release reads up to {}", version, format_version));
  }
  database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  if (version > 0) return;
  SQLite::Transaction transaction(database);
  database.exec(schema);
  database.exec(fmt::format("PRAGMA user_version = {}", format_version));
  transaction.commit();
}

}  // namespace

Store::Store(std::unique_ptr<SQLite::Database> database) : database_(std::move(database)) {}
Store::Store(Store&&) noexcept = default;
Store::~Store() = default;

Result<Store> Store::open(const std::string& file) {
  return guarded(("open " + file).c_str(), [&] {
    auto database =
        std::make_unique<SQLite::Database>(file, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, 5000);
    prepare(*database);
    return Store(std::move(database));
  });
}

Result<controller::Core::Start> Store::begin_term(Time now) {
  return guarded("read the database", [&] {
    controller::Core::Start start;
    SQLite::Statement query(*database_, "SELECT version, body FROM records");
    while (query.executeStep())
      start.records.push_back(
          {query.getColumn(0).getInt64(), parse_body<controller::Record>(query.getColumn(1))});
    // The clock keeps terms growing even if the database is restored from a backup.
    execute(*database_, "UPDATE term SET number = max(number + 1, ?)",
            std::int64_t{now.time_since_epoch() / 1s});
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
    return execute(*database_, sql, persist.key, version, encode_text(persist.stored.record)) == 1
               ? Swap::done
               : Swap::conflict;
  });
}

Result<> Store::append(const controller::AppendHistory& history, const std::string& node) {
  // No decision rests on history, so it does not wait for the disk; the next record's sync covers it.
  const auto appended = guarded("store history", [&] {
    database_->exec("PRAGMA synchronous = NORMAL");
    SQLite::Transaction transaction(*database_);
    for (const JobEvent& event : history.chronicle.events) {
      execute(*database_, "INSERT INTO events (job, project, name, node, body) VALUES (?, ?, ?, ?, ?)",
              history.job, history.name.project, history.name.name, node, encode_text(event));
    }
    execute(*database_,
            "DELETE FROM events WHERE job = ?1 AND node = ?2 AND id <= "
            "(SELECT id FROM events WHERE job = ?1 AND node = ?2 ORDER BY id DESC LIMIT 1 OFFSET ?3)",
            history.job, node, node.empty() ? events_kept_per_job : events_kept_per_node);
    for (const Incident& incident : history.chronicle.incidents) {
      execute(*database_, "REPLACE INTO incidents VALUES (?, ?, ?)", history.job, incident.number,
              encode_text(incident));
      execute(*database_, "DELETE FROM incidents WHERE job = ? AND number <= ?", history.job,
              incident.number - incidents_kept_per_job);
    }
    transaction.commit();
  });
  const auto restored = guarded("store history", [&] { database_->exec("PRAGMA synchronous = FULL"); });
  return appended ? restored : appended;
}

Result<EventList> Store::read_events(const ListEvents& wanted) {
  return guarded("read history", [&] {
    SQLite::Statement query(
        *database_,
        "SELECT id, project, name, node, body FROM events WHERE id > ?1 AND ?2 IN ('', project) "
        "AND ?3 IN ('', name) AND ?4 IN ('', node) ORDER BY id DESC LIMIT ?5");
    bind_all(query, wanted.after, wanted.project, wanted.job, wanted.node,
             wanted.limit < 0 ? most_events_listed : std::min(wanted.limit, most_events_listed));
    EventList list;
    while (query.executeStep()) {
      list.events.push_back({query.getColumn(0).getInt64(), query.getColumn(1).getString(),
                             query.getColumn(2).getString(), query.getColumn(3).getString(),
                             parse_body<JobEvent>(query.getColumn(4))});
    }
    std::ranges::reverse(list.events);
    return list;
  });
}

Result<> Store::add_history(JobDetail& job) {
  return guarded("read history", [&] {
    const std::string& uuid = job.summary.uuid;
    job.events =
        bodies_of_job<JobEvent>(*database_, "SELECT body FROM events WHERE job = ? ORDER BY id", uuid);
    auto incidents =
        bodies_of_job<Incident>(*database_, "SELECT body FROM incidents WHERE job = ? ORDER BY number", uuid);
    // The record's copy of the latest incident is the more recent.
    for (Incident& latest : job.incidents) {
      std::erase_if(incidents, [&](const Incident& incident) { return incident.number >= latest.number; });
      incidents.push_back(std::move(latest));
    }
    // Evidence can be long, and the whole answer has to fit in one message.
    constexpr std::size_t with_evidence = 100;
    for (std::size_t old = 0; old + with_evidence < incidents.size(); ++old) {
      incidents[old].evidence.clear();
      incidents[old].stops.clear();
    }
    job.incidents = std::move(incidents);
  });
}

}  // namespace npuward
