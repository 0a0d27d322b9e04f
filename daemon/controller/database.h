#pragma once

// The database file and its format, for the store's own source files.

#include <SQLiteCpp/SQLiteCpp.h>

#include <memory>

#include "daemon/wire/codec.h"

namespace npuward::database {

constexpr int busy_timeout_ms = 5000;

// These throw. A file that is damaged, newer or not ours is refused before anything is written to it.
std::unique_ptr<SQLite::Database> open_for_reading(const std::string& file);
// Creates or migrates it.
std::unique_ptr<SQLite::Database> open_for_writing(const std::string& file);

template <class Work>
auto guarded(const std::string& what, Work work) -> Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::exception& error) {
    return fail("cannot " + what + ": " + error.what());
  }
}

template <class... Values>
SQLite::Statement query(SQLite::Database& database, const char* sql, const Values&... values) {
  SQLite::Statement statement(database, sql);
  [[maybe_unused]] int position = 0;
  (statement.bind(++position, values), ...);
  return statement;
}

template <class... Values>
int execute(SQLite::Database& database, const char* sql, const Values&... values) {
  return query(database, sql, values...).exec();
}

template <class Body>
Body parse_body(const SQLite::Column& column) {
  auto body = decode_text<Body>(column.getString());
  if (!body) throw std::runtime_error(body.error());
  return std::move(*body);
}

}  // namespace npuward::database
