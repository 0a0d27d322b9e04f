// What the store keeps for people to read. Each kind is bounded.

#include <fmt/core.h>

#include <algorithm>

#include "daemon/controller/database.h"
#include "daemon/controller/store.h"

namespace npuward {
namespace {

using namespace database;

constexpr int events_kept_per_job = 2000;
constexpr int events_kept_per_node = 100;
constexpr int most_events_listed = 10000;
// For each actor, and apart for refusals, so that nobody can push out another's entries.
constexpr int audit_entries_kept = 50000;
constexpr int most_audit_entries_listed = 5000;
constexpr std::size_t longest_audited_answer = 512;
constexpr int recordings_kept_per_job = 20;
constexpr int recordings_kept = 1000;

template <class Body>
std::vector<Body> bodies_of_job(SQLite::Database& database, const char* sql, const std::string& job) {
  std::vector<Body> bodies;
  for (auto rows = query(database, sql, job); rows.executeStep();)
    bodies.push_back(parse_body<Body>(rows.getColumn(0)));
  return bodies;
}

std::int64_t insert_audit(SQLite::Database& database, const AuditEntry& entry) {
  execute(database, "INSERT INTO audit (actor, body, outcome, answer) VALUES (?, ?, 'asked', '')",
          entry.actor, encode_text(entry));
  return database.getLastInsertRowid();
}

// A condition that an empty value always meets, in a form that can use an index.
std::string matching(const char* column, int parameter, const std::string& value) {
  return fmt::format("{} = ?{}", value.empty() ? "''" : column, parameter);
}

int within(int limit, int most) { return limit < 0 ? most : std::min(limit, most); }

}  // namespace

// No decision rests on history, so it does not wait for the disk; the next record's sync covers it.
Result<> Store::write_unsynced(const std::function<void()>& write) {
  const auto written = guarded("store history", [&] {
    database_->exec("PRAGMA synchronous = NORMAL");
    SQLite::Transaction transaction(*database_);
    write();
    transaction.commit();
  });
  const auto restored = guarded("store history", [&] { database_->exec("PRAGMA synchronous = FULL"); });
  return written ? restored : written;
}

Result<> Store::append_events(const controller::AppendHistory& history, const std::string& node) {
  return write_unsynced([&] {
    for (const JobEvent& event : history.chronicle.events) {
      execute(*database_, "INSERT INTO events (job, project, name, node, body) VALUES (?, ?, ?, ?, ?)",
              history.job, history.name.project, history.name.name, node, encode_text(event));
    }
    execute(*database_,
            "DELETE FROM events WHERE job = ?1 AND node = ?2 AND id <= "
            "(SELECT id FROM events WHERE job = ?1 AND node = ?2 ORDER BY id DESC LIMIT 1 OFFSET ?3)",
            history.job, node, node.empty() ? events_kept_per_job : events_kept_per_node);
  });
}

Result<EventList> Store::read_events(const ListEvents& wanted) {
  return guarded("read history", [&] {
    const std::string sql = fmt::format(
        "SELECT id, project, name, node, body FROM events WHERE id > ?1 AND {} AND {} AND {} ORDER BY id "
        "DESC LIMIT ?5",
        matching("project", 2, wanted.project), matching("name", 3, wanted.job),
        matching("node", 4, wanted.node));
    auto rows = query(*database_, sql.c_str(), wanted.after, wanted.project, wanted.job, wanted.node,
                      within(wanted.limit, most_events_listed));
    EventList list;
    while (rows.executeStep()) {
      list.events.push_back({rows.getColumn(0).getInt64(), rows.getColumn(1).getString(),
                             rows.getColumn(2).getString(), rows.getColumn(3).getString(),
                             parse_body<JobEvent>(rows.getColumn(4))});
    }
    std::ranges::reverse(list.events);
    return list;
  });
}

Result<JobDetail> Store::with_history(JobDetail job) {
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
    // Evidence is the job's output, so it goes only to those who may see its roles.
    if (job.roles.empty()) {
      for (Incident& incident : incidents) incident.evidence.clear();
    }
    job.incidents = std::move(incidents);
    return std::move(job);
  });
}

Result<> Store::forget(const controller::ForgetJob& job) {
  return write_unsynced([&] {
    execute(*database_, "DELETE FROM records WHERE key = ?", job.key);
    execute(*database_, "DELETE FROM events WHERE job = ?", job.job);
    execute(*database_, "DELETE FROM incidents WHERE job = ?", job.job);
    execute(*database_, "DELETE FROM recordings WHERE job = ?", job.job);
  });
}

Result<std::int64_t> Store::begin_audit(const AuditEntry& entry) {
  std::int64_t id = 0;
  return write_unsynced([&] { id = insert_audit(*database_, entry); }).map([&] { return id; });
}

Result<> Store::end_audit(std::int64_t id, const AuditEntry& entry, const Reply& reply) {
  const auto* refused = std::get_if<Refused>(&reply);
  const auto* done = std::get_if<Done>(&reply);
  const std::string outcome = refused != nullptr ? "refused" : "done";
  std::string answer = done != nullptr ? done->message : "";
  if (refused != nullptr) answer = refused->reason;
  return write_unsynced([&] {
    if (id == 0) id = insert_audit(*database_, entry);
    execute(*database_,
            "UPDATE audit SET outcome = ?2, answer = ?3, turn = 1 + "
            "coalesce((SELECT max(turn) FROM audit AS other WHERE other.actor = audit.actor AND "
            "other.outcome = ?2), 0) WHERE id = ?1",
            id, outcome, answer.substr(0, longest_audited_answer));
    execute(*database_,
            "DELETE FROM audit WHERE actor = (SELECT actor FROM audit WHERE id = ?1) AND outcome = ?2 "
            "AND turn <= (SELECT turn FROM audit WHERE id = ?1) - ?3",
            id, outcome, audit_entries_kept);
  });
}

Result<AuditList> Store::read_audit(const ListAudit& wanted) {
  return guarded("read the audit log", [&] {
    const std::string sql =
        fmt::format("SELECT body, outcome, answer FROM audit WHERE {} ORDER BY id DESC LIMIT ?2",
                    matching("actor", 1, wanted.actor));
    auto rows = query(*database_, sql.c_str(), wanted.actor, within(wanted.limit, most_audit_entries_listed));
    AuditList list;
    while (rows.executeStep()) {
      AuditEntry& entry = list.entries.emplace_back(parse_body<AuditEntry>(rows.getColumn(0)));
      entry.outcome = rows.getColumn(1).getString();
      entry.answer = rows.getColumn(2).getString();
    }
    std::ranges::reverse(list.entries);
    return list;
  });
}

Result<> Store::keep_recording(const std::string& job, int incident, const std::string& bytes) {
  return write_unsynced([&] {
    auto insert =
        query(*database_, "REPLACE INTO recordings (job, number, body) VALUES (?, ?, ?)", job, incident);
    insert.bindNoCopy(3, bytes.data(), static_cast<int>(bytes.size()));
    insert.exec();
    execute(*database_, "DELETE FROM recordings WHERE job = ? AND number <= ?", job,
            incident - recordings_kept_per_job);
    execute(
        *database_,
        "DELETE FROM recordings WHERE id <= (SELECT id FROM recordings ORDER BY id DESC LIMIT 1 OFFSET ?)",
        recordings_kept);
  });
}

Result<std::string> Store::read_recording(const std::string& job, int incident) {
  return guarded(fmt::format("replay incident {}", incident), [&] {
    auto row = query(*database_, "SELECT body FROM recordings WHERE job = ? AND number = ?", job, incident);
    if (row.executeStep()) return row.getColumn(0).getString();
    throw std::runtime_error(
        fmt::format("its inputs are not kept; those of a job's last {} incidents are, up to {} in all",
                    recordings_kept_per_job, recordings_kept));
  });
}

}  // namespace npuward
