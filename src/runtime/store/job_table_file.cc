#include "runtime/store/job_table_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <mutex>

#include "base/format.h"
#include "runtime/job_dir.h"
#include "runtime/store/job_table.h"
#include "runtime/store/server_lock.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

// The last to go is the one that the others belong to.
constexpr std::array kJobTableSuffixes{"-wal", "-shm", "-journal", ""};

std::string job_table_path(const std::string& home) { return home + "/server.db"; }
std::string job_table_mark(const std::string& home) { return home + "/server.made"; }

// A job of `covey run` has a record of its own, from before it has any code.
bool has_submitted_jobs(const std::string& home) {
  return std::ranges::any_of(list_directory(home + "/jobs"), [&](const std::string& id) {
    const JobDir dir{home + "/jobs/" + id};
    return !exists(dir.record()) && exists(dir.code()) && exists(dir.journal());
  });
}

// Leaves a file that another process has made meanwhile.
void make_job_table(const std::string& home, const std::function<void(Database&)>& create) {
  const std::string path = job_table_path(home);
  const std::string draft = format("{}.{}.tmp", path, random_hex(4));
  const auto remove_draft = [&] {
    for (const char* suffix : kJobTableSuffixes) unlink((draft + suffix).c_str());
  };
  try {
    // SQLite would make it readable by everyone.
    if (mknod(draft.c_str(), S_IFREG | 0600, 0) != 0) throw_errno("cannot create " + path);
    {
      Database database(draft);
      database.run("PRAGMA synchronous = OFF");
      database.build_once([&] { create(database); });
      database.run("PRAGMA wal_checkpoint(TRUNCATE)");
    }
    sync_path(draft);
    if (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST)
      throw_errno("cannot create " + path);
  } catch (const Error&) {
    remove_draft();
    throw;
  }
  remove_draft();
  sync_path(home);
  mark_job_table_made(home);
}

}  // namespace

bool has_had_job_table(const std::string& home) {
  const std::string path = job_table_path(home);
  return exists(path) || exists(job_table_mark(home)) || exists(path + "-wal") ||
         (exists(home + "/server.lock") && has_submitted_jobs(home));
}

void warn_of_damaged_job_table(const DamagedDatabase& damage) {
  static std::once_flag warned;
  std::call_once(warned, [&] {
    write_all(STDERR_FILENO,
              format("covey: warning: submitted jobs are left out, since {}\n", damage.what()));
  });
}

void mark_job_table_made(const std::string& home) {
  mknod(job_table_mark(home).c_str(), S_IFREG | 0600, 0);
}

Database open_job_table(const std::string& home, const std::function<void(Database&)>& create) {
  const std::string path = job_table_path(home);
  if (!has_had_job_table(home)) make_job_table(home, create);
  // Before SQLite sees it: it takes such a file for a new one, and deletes its log.
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) {
    if (errno == ENOENT) throw DamagedDatabase(path, "the file is missing");
    throw DatabaseError(format("cannot use {}: {}", path, error_text(errno)), false);
  }
  if (info.st_size == 0) throw DamagedDatabase(path, "the file is empty");
  Database database(path);
  database.verify_header();
  database.keep_side_files();
  if (database.version() == 0) database.report_damage("it has none of Covey's tables");
  return database;
}

std::optional<std::string> find_job_table_damage(const std::string& home) {
  if (!has_had_job_table(home)) return std::nullopt;
  try {
    JobTable job_table(home);
    job_table.database().verify();
    job_table.verify_rows();
    return std::nullopt;
  } catch (const DamagedDatabase& damage) {
    return damage.finding();
  }
}

std::string reset_job_table(const std::string& home) {
  const std::string path = job_table_path(home);
  if (!find_job_table_damage(home)) throw Error(path + " is not damaged, so it stays as it is");
  stop_server(home);
  const std::optional<ServerLock> lock = ServerLock::take(home, false);
  if (!lock) throw Error("a server has just started; try again", kExitUnavailable);
  std::string aside = home + "/damaged-" + random_hex(4);
  make_directories(aside, 0700);
  for (const char* suffix : kJobTableSuffixes) {
    const std::string file = path + suffix;
    if (rename(file.c_str(), (aside + "/server.db" + suffix).c_str()) != 0 && errno != ENOENT)
      throw_errno("cannot move " + file);
  }
  sync_path(aside);
  make_job_table(home, JobTable::create_tables);
  lock->sign_off();
  return aside;
}

}  // namespace covey
