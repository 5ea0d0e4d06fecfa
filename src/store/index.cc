#include "store/index.h"

#include <sqlite3.h>
#include <unistd.h>

#include <stdexcept>

namespace covey {
namespace {

constexpr int kPatienceMs = 10'000;
constexpr const char* kPut = "REPLACE INTO jobs VALUES (?, ?, ?, ?)";

struct SqliteError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Strings columns_of(const IndexRow& row) {
  return {row.id, row.name, std::to_string(row.created.time_since_epoch().count()), row.summary};
}

}  // namespace

void Index::Close::operator()(sqlite3* database) const { sqlite3_close(database); }

Index::Index(std::string path, Scan scan) : path_(std::move(path)), scan_(std::move(scan)) {
  try {
    open(path_);
  } catch (const SqliteError&) {
    recover();
  }
}

void Index::open(const std::string& path) {
  sqlite3* handle = nullptr;
  const int result = sqlite3_open(path.c_str(), &handle);
  database_.reset(handle);
  if (result != SQLITE_OK) throw SqliteError(sqlite3_errstr(result));
  sqlite3_busy_timeout(handle, kPatienceMs);
  execute("PRAGMA synchronous = OFF");
  const auto is_built = [&] { return execute("PRAGMA user_version").at(0).id != "0"; };
  if (is_built()) return;

  // SQLite does not wait its turn for this one, and first runs often come in crowds.
  for (int waited = 0; waited < kPatienceMs; ++waited) {
    if (sqlite3_exec(handle, "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr) !=
        SQLITE_BUSY) {
      break;
    }
    sqlite3_sleep(1);
  }
  execute("BEGIN IMMEDIATE");
  if (!is_built()) {
    execute("CREATE TABLE jobs (id TEXT PRIMARY KEY, name TEXT, created INTEGER, summary TEXT)");
    execute("CREATE INDEX by_time ON jobs (created, id)");
    execute("CREATE INDEX by_name ON jobs (name, created)");
    for (const IndexRow& row : scan_()) execute(kPut, columns_of(row));
    execute("PRAGMA user_version = 1");
  }
  execute("COMMIT");
}

// The next command builds the file again, so it cannot miss what this one fails to record.
void Index::recover() {
  database_.reset();
  for (const char* suffix : {"", "-wal", "-shm"}) unlink((path_ + suffix).c_str());
  open(":memory:");
}

std::vector<IndexRow> Index::execute(const char* sql, const Strings& arguments) {
  sqlite3_stmt* statement = nullptr;
  int result = sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  if (result != SQLITE_OK) throw SqliteError(sqlite3_errstr(result));
  for (int position = 0; const std::string& argument : arguments) {
    sqlite3_bind_text(statement, ++position, argument.data(), static_cast<int>(argument.size()),
                      nullptr);
  }
  const auto text = [&](int column) {
    const unsigned char* value = sqlite3_column_text(statement, column);
    return std::string(value != nullptr ? reinterpret_cast<const char*>(value) : "");
  };
  std::vector<IndexRow> rows;
  for (result = sqlite3_step(statement); result == SQLITE_ROW; result = sqlite3_step(statement)) {
    rows.push_back(sqlite3_column_count(statement) == 1
                       ? IndexRow{text(0)}
                       : IndexRow{text(0), text(1),
                                  Instant(Duration(sqlite3_column_int64(statement, 2))), text(3)});
  }
  if (result != SQLITE_DONE) throw SqliteError(sqlite3_errstr(result));
  return rows;
}

std::vector<IndexRow> Index::query(const char* sql, const Strings& arguments) {
  try {
    return execute(sql, arguments);
  } catch (const SqliteError&) {
    recover();
    return execute(sql, arguments);
  }
}

void Index::put(const IndexRow& row) { query(kPut, columns_of(row)); }

void Index::remove(const std::string& id) { query("DELETE FROM jobs WHERE id = ?", {id}); }

std::vector<IndexRow> Index::page(const IndexRow* after, int size) {
  const Strings from = columns_of(after != nullptr ? *after : IndexRow{.created = Instant::max()});
  return query(
      "SELECT * FROM jobs WHERE (created, id) < (?, ?) ORDER BY created DESC, id DESC LIMIT ?",
      {from[2], from[0], std::to_string(size)});
}

std::optional<std::string> Index::newest_named(const std::string& name) {
  const auto rows =
      query("SELECT id FROM jobs WHERE name = ? ORDER BY created DESC LIMIT 1", {name});
  return rows.empty() ? std::nullopt : std::optional(rows.front().id);
}

Strings Index::ids_starting_with(const std::string& prefix, int most) {
  Strings ids;
  for (IndexRow& row : query("SELECT id FROM jobs WHERE id >= ? AND id < ? LIMIT ?",
                             {prefix, prefix + "~", std::to_string(most)})) {
    ids.push_back(std::move(row.id));
  }
  return ids;
}

}  // namespace covey
