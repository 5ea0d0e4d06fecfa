#include "runtime/store/own_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/job.h"
#include "runtime/results/staging.h"
#include "runtime/results/transfer.h"
#include "runtime/store/job_times.h"
#include "runtime/store/provenance.h"
#include "runtime/store/workdir.h"
#include "system/os/disk.h"
#include "system/os/file.h"

namespace covey {
namespace {

Instant instant_at(int64_t nanoseconds) { return Instant(Duration(nanoseconds / 1000)); }

std::string copies_folder(const JobDir& earlier) { return earlier.path + "/files/written"; }

std::string workdir_of(Store& store, const JobRecord& job) {
  return absolute_path(
      Job{.directory = job.directory}.absolute(store.spec_of(job.id).value("workdir", "")));
}

bool are_nested(const std::string& one, const std::string& other) {
  return lies_within(one, other) || lies_within(other, one);
}

std::vector<TimeSpan> others_in(Store& store, const OwnDirectory& own, const Strings& members) {
  const PathSet known(members.begin(), members.end());
  const std::string began = format_instant(own.span.started);
  Strings ids;
  store.list(
      {},
      [&](const Json& summary, const JobCursor& place) {
        const Json& ended = summary["endedAt"];
        if (!known.contains(place.id) && (ended.is_null() || ended.get<std::string>() >= began))
          ids.push_back(place.id);
        return true;
      },
      [](const std::string&) {});
  std::vector<TimeSpan> spans;
  for (const std::string& id : ids) {
    try {
      const JobView job = store.load(id);
      if (job.record.in_place && job.state.started && are_nested(job.record.directory, own.path))
        spans.push_back(running_time_of(job));
    } catch (const NoSuchJob&) {  // NOLINT(bugprone-empty-catch): it has just been removed.
    }
  }
  return spans;
}

// Tells the job's files from those of its user, and of other jobs in that directory.
class WrittenFiles {
 public:
  WrittenFiles(const EarlierJob& job, const JobDir& dir)
      : id_(job.id),
        own_(job.own_directory.value()),
        home_(absolute_path(parent_of(parent_of(dir.path)))),
        snapshot_(code_checksums(dir).value_or(Checksums())),
        tracked_(paths_in(ask_git(own_.path, {"ls-files", "-z"}).value_or(""))),
        // A file server has a clock of its own.
        skew_(std::chrono::seconds(is_on_local_disk(try_open(own_.path, O_PATH)) ? 0 : 1)) {}

  FileList list() {
    FileList files = list_files_where(own_.path, [&](const std::string& path, bool) {
      return !("/" + path).ends_with("/.git") && own_.path + "/" + path != home_;
    });
    PathSet kept;
    PathSet moved;
    for (const FileEntry& entry : files.entries) {
      const bool is_moved = moved.contains(parent_of(entry.path)) || is_renamed_folder(entry);
      if (is_moved && entry.is_directory()) moved.insert(entry.path);
      if (is_users(entry.path) || !(is_moved || is_written(entry))) continue;
      for (std::string path = entry.path; kept.insert(path).second && contains(path, "/");)
        path = parent_of(path);
    }
    if (!overwritten_.empty()) {
      throw Error(format(
          "{} in {} appeared while job {} ran, and has been written again since; run that job "
          "again, or submit this one with --no-snapshot to use what is there now",
          some_of(overwritten_), own_.path, id_));
    }
    std::erase_if(files.entries, [&](const FileEntry& file) { return !kept.contains(file.path); });
    std::erase_if(files.unreadable, [&](const std::string& path) { return !kept.contains(path); });
    return files;
  }

  PathSet deleted_from(const FileList& code) const {
    PathSet deleted;
    if (!own_.is_snapshot_stale || !is_directory(own_.path)) return deleted;
    for (const FileEntry& entry : code.entries) {
      if (!is_users(entry.path) && !is_present(own_.path + "/" + entry.path))
        deleted.insert(entry.path);
    }
    return deleted;
  }

 private:
  bool is_in(const TimeSpan& span, Instant time) const { return is_during(span, time, skew_); }

  Instant birth_of(const std::string& path) const {
    struct statx info{};
    statx(AT_FDCWD, (own_.path + "/" + path).c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &info);
    return instant_at(info.stx_btime.tv_sec * 1'000'000'000 + info.stx_btime.tv_nsec);
  }

  // People edit their code and settings while a job runs.
  bool is_users(const std::string& path) const {
    return snapshot_.contains(path) && (tracked_.contains(path) || looks_like_code(path, true));
  }

  // That leaves the times of its files alone, and its own mtime.
  bool is_renamed_folder(const FileEntry& entry) const {
    const FileStamp stamp =
        entry.is_directory() ? stamp_of(own_.path + "/" + entry.path) : FileStamp();
    return stamp.changed > stamp.modified && is_in(own_.span, instant_at(stamp.changed));
  }

  bool is_written(const FileEntry& file) {
    const Instant changed = instant_at(file.stamp.changed);
    const Instant modified = instant_at(file.stamp.modified);
    if (file.is_directory()) return is_in(own_.span, birth_of(file.path));
    if (changed <= own_.span.ended + skew_) return is_in(own_.span, changed);
    const Instant born = birth_of(file.path);
    const bool is_in_snapshot = snapshot_.contains(file.path);
    const bool is_newer_than_snapshot = is_in_snapshot && own_.is_snapshot_stale;
    if (born <= own_.span.started || !is_in(own_.span, born)) return is_newer_than_snapshot;
    if (modified <= own_.span.ended + skew_) return true;
    bool is_by_later_job = false;
    for (const TimeSpan& other : own_.others) {
      if (!is_in(other, modified)) continue;
      if (other.started < born) return false;  // It is that job's own.
      is_by_later_job = true;
    }
    if (is_by_later_job || !is_in_snapshot) overwritten_.push_back(file.path);
    return is_newer_than_snapshot;
  }

  std::string id_;
  OwnDirectory own_;
  std::string home_;
  Checksums snapshot_;
  PathSet tracked_;
  Duration skew_;
  Strings overwritten_;
};

// Returns the folder that has `files` and, once those are whole, `deleted`.
std::string copy_once(const EarlierJob& job, const JobDir& dir) {
  const JobDir earlier{parent_of(dir.path) + "/" + job.id};
  const OwnDirectory& own = job.own_directory.value();
  // A group has the id of its first job here, and a later end.
  std::string folder = format("{}/{}-{}", copies_folder(exists(earlier.path) ? earlier : dir),
                              own.span.ended.time_since_epoch().count(), own.snapshot);
  make_directories(folder, 0700);
  const Fd lock = open_file(folder + "/lock", O_RDWR | O_CREAT);
  flock(lock.get(), LOCK_EX);
  if (exists(folder + "/deleted")) return folder;
  WrittenFiles written(job, dir);
  try_remove_tree(folder + "/files");
  if (const Strings remarks = copy_files(written.list(), folder + "/files"); !remarks.empty())
    throw Error(format("cannot start with the files of job {}: {}", job.id, remarks.front()));
  sync_files(folder + "/files");
  save_paths(folder + "/deleted", written.deleted_from(list_files(dir.code())));
  return folder;
}

}  // namespace

std::optional<EarlierJob> as_job_in_own_directory(Store& store, const std::string& id,
                                                  const WorkflowRecord& later,
                                                  const std::string& snapshot_of) {
  std::optional<EarlierJob> found;
  OwnDirectory own{.span = {.started = Instant::max()}, .snapshot = later.snapshot};
  Strings members;
  try {
    members = is_group_id(id) ? store.jobs_in_group(id) : Strings{id};
    for (const std::string& member : members) {
      const JobView job = store.load(member);
      if (!job.record.in_place && !found) return std::nullopt;
      if (!found) {
        own.path = workdir_of(store, job.record);
        found = EarlierJob{member};
      }
      own.span = {std::min(own.span.started, job.state.started.value_or(Instant::max())),
                  std::max(own.span.ended, job.state.ended.value_or(Instant()))};
    }
  } catch (const NoSuchJob&) {  // NOLINT(bugprone-empty-catch): it has been removed.
  }
  if (!found || own.span.started > own.span.ended) return std::nullopt;
  // So that its files are where the later job would find them if that were run by hand.
  if (!snapshot_of.empty() && are_nested(own.path, snapshot_of)) {
    own.path = snapshot_of;
    own.is_snapshot_stale = later.created < own.span.ended;
  }
  own.others = others_in(store, own, members);
  found->own_directory = std::move(own);
  return found;
}

FileList files_written_by(const EarlierJob& job, const JobDir& dir) {
  // One with no code of Covey's works in the user's directory too.
  return is_workdir_marked(dir) ? list_files(copy_once(job, dir) + "/files") : FileList();
}

PathSet files_deleted_by(const EarlierJob& job, const JobDir& dir) {
  return load_paths(copy_once(job, dir) + "/deleted");
}

Strings copies_of_written_files(const JobDir& earlier) {
  Strings copies;
  for (const std::string& name : list_directory(copies_folder(earlier)))
    copies.push_back(format("{}/{}/files", copies_folder(earlier), name));
  return copies;
}

}  // namespace covey
