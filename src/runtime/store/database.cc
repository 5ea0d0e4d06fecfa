#include "runtime/store/database.h"

#include <sqlite3.h>

#include <cerrno>

#include "base/format.h"

namespace covey {
namespace {

constexpr int kPatienceMs = 10'000;

}  // namespace

void Database::Close::operator()(sqlite3* database) const { sqlite3_close_v2(database); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Database::Database(std::string path) : path_(std::move(path)) {
  sqlite3* handle = nullptr;
  const int result =
      sqlite3_open_v2(path_.c_str(), &handle,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (result != SQLITE_OK) fail(result);
  sqlite3_busy_timeout(handle, kPatienceMs);
}

void Database::report_damage(const std::string& how) const {
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  throw DamagedDatabase(path_, how);
}

void Database::verify_header() {
  constexpr std::string_view kMagic = "SQLite format 3";
  // Through SQLite's descriptor: closing another would drop this process's locks on the file.
  sqlite3_file* file = nullptr;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  std::string start(kMagic.size(), '\0');
  file->pMethods->xRead(file, start.data(), static_cast<int>(start.size()), 0);
  if (start != kMagic) report_damage("file is not a database");
}

void Database::verify() {
  const std::string verdict = run("PRAGMA integrity_check(1)").at(0).at(0);
  if (verdict != "ok") report_damage(verdict.substr(verdict.rfind('\n') + 1));
}

int Database::version() {
  return static_cast<int>(parse_integer(run("PRAGMA user_version").at(0).at(0)).value_or(0));
}

void Database::fail(int result) const {
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
    report_damage(sqlite3_errmsg(handle_.get()));
  const int error = result == SQLITE_IOERR ? sqlite3_system_errno(handle_.get()) : 0;
  const bool full = result == SQLITE_FULL || error == ENOSPC || error == EDQUOT;
  throw DatabaseError(
      format("cannot use {}: {}", path_, full ? "the disk is full" : sqlite3_errmsg(handle_.get())),
      full);
}

void Database::keep_side_files() {
  int keeps = 1;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_PERSIST_WAL, &keeps);
  // With any limit, the last connection empties the log that it would have removed.
  run("PRAGMA journal_size_limit = 67108864");
}

void Database::each_row(const std::string& sql, const Strings& arguments,
                        const std::function<void(Strings&)>& visit) {
  auto& prepared = statements_[sql];
  if (!prepared) {
    sqlite3_stmt* fresh = nullptr;
    const int result = sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &fresh, nullptr);
    prepared.reset(fresh);
    if (result != SQLITE_OK) fail(result);
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> in_use(prepared.get(), sqlite3_reset);
  sqlite3_stmt* statement = in_use.get();
  for (int position = 0; const std::string& argument : arguments) {
    sqlite3_bind_text(statement, ++position, argument.data(), static_cast<int>(argument.size()),
                      nullptr);
  }
  int result = sqlite3_step(statement);
  for (; result == SQLITE_ROW; result = sqlite3_step(statement)) {
    Strings row(static_cast<size_t>(sqlite3_column_count(statement)));
    for (int column = 0; std::string & text : row) {
      if (const unsigned char* value = sqlite3_column_text(statement, column)) {
        text.assign(reinterpret_cast<const char*>(value),
                    static_cast<size_t>(sqlite3_column_bytes(statement, column)));
      }
      ++column;
    }
    visit(row);
  }
  if (result != SQLITE_DONE) fail(result);
}

std::vector<Strings> Database::run(const std::string& sql, const Strings& arguments) {
  std::vector<Strings> rows;
  each_row(sql, arguments, [&](Strings& row) { rows.push_back(std::move(row)); });
  return rows;
}

void Database::transact(const std::function<void()>& work) {
  run("BEGIN IMMEDIATE");
  try {
    work();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::transact_synced(const std::function<void()>& work) {
  // Not through run(): SQLite applies these when it prepares them, which that does only once.
  const auto relax = [](sqlite3* database) {
    sqlite3_exec(database, "PRAGMA synchronous = NORMAL", nullptr, nullptr, nullptr);
  };
  const std::unique_ptr<sqlite3, decltype(relax)> strict(handle_.get());
  sqlite3_exec(strict.get(), "PRAGMA synchronous = FULL", nullptr, nullptr, nullptr);
  transact(work);
}

int Database::build_once(const std::function<void()>& create) {
  if (const int found = version(); found != 0) return found;

  // SQLite does not wait its turn for this one, and first runs often come in crowds.
  for (int waited = 0; waited < kPatienceMs; ++waited) {
    if (sqlite3_exec(handle_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr) !=
        SQLITE_BUSY) {
      break;
    }
    sqlite3_sleep(1);
  }
  transact([&] {
    if (version() != 0) return;
    create();
    run("PRAGMA user_version = 1");
  });
  return version();
}

}  // namespace covey
