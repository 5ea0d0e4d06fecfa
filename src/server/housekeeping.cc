#include "server/housekeeping.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/format.h"
#include "runtime/journal/reserve.h"
#include "runtime/store/commits.h"
#include "server/auth/sessions.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr Duration kReceiptLife = 7 * 24h;
constexpr Duration kChoreInterval = 10min;

void remove_old_jobs(const Service& service, Store& store, Instant before) {
  constexpr int kBatch = 1000;
  for (bool progressed = true; progressed;) {
    progressed = false;
    for (const std::string& id : store.job_table()->ended_before(before, kBatch)) {
      try {
        const JobView job = store.load(id);
        const JobRecord& record = job.record;
        store.remove(id);
        store.remove_output(id, false);
        service.events.publish(
            {id, record.name, record.queue, record.owner, "Removed", job.state.attempt});
        progressed = true;
      } catch (const Error& error) {
        write_all(STDERR_FILENO, format("covey: retention: {}\n", error.what()));
      }
    }
  }
}

// Old pages in the job table's log still have the secrets of jobs that have ended.
void empty_log(Database& database, const std::string& home, int patience_ms) {
  if (!has_room(home)) return;
  database.run(format("PRAGMA busy_timeout = {}", patience_ms));
  database.run("PRAGMA wal_checkpoint(TRUNCATE)");
  reserve_room_for_job_table(home);
}

void do_chores(const Service& service) {
  Store store(service.home);
  if (store.job_table() == nullptr) return;
  // First, since the other chores write.
  service.snapshots.make_room();
  if (const auto retention = service.settings.retention)
    remove_old_jobs(service, store, now() - *retention);
  Database& database = store.job_table()->database();
  store.job_table()->prune_submissions();
  // One that has never had a job is kept for a while, to say why.
  for (const std::string& id : WorkflowTable(database).ended_before(
           now() - std::min<Duration>(service.settings.retention.value_or(24h), 24h))) {
    if (store.jobs_in_group(id).empty()) store.remove_group(id);
  }
  Sessions(database).forget_expired();
  service.snapshots.collect();
  remove_unused_commits(store);
  database.run("DELETE FROM receipts WHERE created < ?",
               {std::to_string((now() - kReceiptLife).time_since_epoch().count())});
  // Waiting for a reader would hold up every writer. The next turn will do.
  empty_log(database, service.home, 0);
}

}  // namespace

void empty_log_before_stop(const std::string& home) {
  constexpr int kLastPatienceMs = 5000;
  try {
    Store store(home);
    if (store.job_table() != nullptr)
      empty_log(store.job_table()->database(), home, kLastPatienceMs);
  } catch (const Error& error) {
    write_all(STDERR_FILENO, format("covey: housekeeping: {}\n", error.what()));
  }
}

void keep_house(const Service& service) {
  const Duration interval =
      std::clamp<Duration>(service.settings.retention.value_or(24h) / 4, 250ms, kChoreInterval);
  for (;; std::this_thread::sleep_for(interval)) {
    try {
      do_chores(service);
    } catch (const std::exception& error) {
      write_all(STDERR_FILENO, format("covey: housekeeping: {}\n", error.what()));
    }
  }
}

}  // namespace covey
