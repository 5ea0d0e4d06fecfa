#include "runtime/store/index.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr const char* kPut = "REPLACE INTO jobs VALUES (?, ?, ?, ?)";

Strings columns_of(const IndexRow& row) {
  return {row.id, row.name, std::to_string(row.created.time_since_epoch().count()), row.summary};
}

}  // namespace

Index::Index(std::string path, Scan scan) : path_(std::move(path)), scan_(std::move(scan)) {
  // A shared server lets other users into the directory.
  if (path_.starts_with('/')) mknod(path_.c_str(), S_IFREG | 0600, 0);
  try {
    open(path_);
  } catch (const DatabaseError&) {
    recover();
  }
}

void Index::open(const std::string& path) {
  Database& database = database_.emplace(path);
  database.run("PRAGMA synchronous = OFF");
  database.build_once([&] {
    database.run(
        "CREATE TABLE jobs (id TEXT PRIMARY KEY, name TEXT, created INTEGER, summary TEXT)");
    database.run("CREATE INDEX by_time ON jobs (created, id)");
    database.run("CREATE INDEX by_name ON jobs (name, created)");
  });
  // A number in the file's header, which says in which boot it last had every job.
  const std::string boot = std::to_string(1 + std::hash<std::string>()(boot_id()) % INT32_MAX);
  const auto is_current = [&] { return database.run("PRAGMA application_id").at(0).at(0) == boot; };
  if (is_current()) return;
  database.transact([&] {
    if (is_current()) return;
    for (const IndexRow& row : scan_())
      database.run("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)", columns_of(row));
    database.run(format("PRAGMA application_id = {}", boot));
  });
}

// The next command builds the file again, so it cannot miss what this one fails to record.
void Index::recover() {
  database_.reset();
  for (const char* suffix : {"", "-wal", "-shm"}) unlink((path_ + suffix).c_str());
  open(":memory:");
}

std::vector<IndexRow> Index::query(const char* sql, const Strings& arguments) {
  std::vector<Strings> found;
  try {
    found = database_->run(sql, arguments);
  } catch (const DatabaseError&) {
    recover();
    found = database_->run(sql, arguments);
  }
  std::vector<IndexRow> rows;
  for (Strings& row : found) {
    rows.push_back({std::move(row[0]), std::move(row[1]),
                    Instant(Duration(parse_integer(row[2]).value_or(0))), std::move(row[3])});
  }
  return rows;
}

void Index::put(const IndexRow& row) { query(kPut, columns_of(row)); }

void Index::remove(const std::string& id) { query("DELETE FROM jobs WHERE id = ?", {id}); }

std::vector<IndexRow> Index::page(const IndexRow* after, int size) {
  const Strings from = columns_of(after != nullptr ? *after : IndexRow{.created = Instant::max()});
  return query(
      "SELECT * FROM jobs WHERE (created, id) < (?, ?) ORDER BY created DESC, id DESC LIMIT ?",
      {from[2], from[0], std::to_string(size)});
}

std::vector<IndexRow> Index::newest_named(const std::string& name) {
  return query("SELECT * FROM jobs WHERE name = ? ORDER BY created DESC LIMIT 1", {name});
}

Strings Index::ids_starting_with(const std::string& prefix, int most) {
  Strings ids;
  for (IndexRow& row : query("SELECT * FROM jobs WHERE id >= ? AND id < ? LIMIT ?",
                             {prefix, prefix + "~", std::to_string(most)})) {
    ids.push_back(std::move(row.id));
  }
  return ids;
}

}  // namespace covey
