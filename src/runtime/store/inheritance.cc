#include "runtime/store/inheritance.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <utility>

#include "base/format.h"
#include "base/json.h"
#include "runtime/results/staging.h"
#include "runtime/store/code_overlay.h"
#include "runtime/store/own_directory.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"

namespace covey {

// A file as a job was given it. A copy keeps its size and its time.
struct Lineage {
  static constexpr int64_t kDeleted = -1;

  int64_t size = 0;  // Or kDeleted.
  int64_t modified = 0;
  Strings writers;  // The last of them made this version.

  bool fits(const FileStamp& stamp) const {
    return stamp.size == size && stamp.modified == modified;
  }
};
COVEY_JSON_MEMBERS(Lineage, size, modified, writers)

namespace {

constexpr size_t kMostWriters = 64;

using Lineages = std::map<std::string, Lineage>;

std::string lineages_path(const JobDir& dir) { return dir.path + "/files/inherited"; }

// Unlike JSON, MessagePack keeps a path that is not UTF-8.
Lineages load_lineages(const JobDir& dir) {
  const std::optional<std::string> bytes = try_read_file(lineages_path(dir));
  if (!bytes) return {};
  try {
    return Json::from_msgpack(*bytes).get<Lineages>();
  } catch (const Json::exception&) {
    return {};
  }
}

struct Offer {
  size_t from = 0;
  bool is_directory = false;
  Lineage lineage;

  bool is_deletion() const { return lineage.size == Lineage::kDeleted; }
  bool comes_from(const Offer& other) const {
    return std::ranges::count(lineage.writers, other.lineage.writers.back()) > 0;
  }
};

std::string first_copy_of(const JobDir& dir, const std::string& path, const Lineage& lineage) {
  const JobDir writer{parent_of(dir.path) + "/" + lineage.writers.back()};
  for (const std::string& copy : copies_of_written_files(writer)) {
    if (std::string file = format("{}/{}", copy, path); lineage.fits(stamp_of(file))) return file;
  }
  return workdir_root(writer) + "/" + path;
}

Lineage lineage_of(const JobDir& dir, const FileList& files, const FileEntry& entry,
                   const std::string& job, const Lineages& given) {
  const auto found = given.find(entry.path);
  Lineage lineage = found != given.end() ? found->second : Lineage();
  // A script may well write the same data again.
  const bool is_as_given =
      !lineage.writers.empty() && lineage.size == entry.stamp.size &&
      (lineage.modified == entry.stamp.modified ||
       have_same_content(files.root + "/" + entry.path, first_copy_of(dir, entry.path, lineage)));
  lineage = {entry.stamp.size, entry.stamp.modified, lineage.writers};
  if (!is_as_given) lineage.writers.push_back(job);
  if (lineage.writers.size() > kMostWriters) lineage.writers.erase(lineage.writers.begin());
  return lineage;
}

// What the job has deleted, or was to start without and has not written. It leaves `results`.
// A job that is carried on may have lost its machine in the midst of a save, so with `keeps_copies`
// the files that it began with stay.
PathSet take_out_deleted(const JobDir& job, const Lineages& given, bool keeps_copies,
                         FileList& results) {
  const std::optional<PathSet> noted = deletions_of(job);
  if (!noted) return {};
  PathSet deleted = *noted;
  for (const auto& [path, lineage] : given) {
    if (lineage.size == Lineage::kDeleted || !is_present(results.root + "/" + path))
      deleted.insert(path);
  }
  PathSet needed;  // The directories of what stays.
  for (size_t i = results.entries.size(); i-- > 0 && !deleted.empty();) {
    const FileEntry& entry = results.entries[i];
    const auto copy = given.find(entry.path);
    const bool is_written = entry.is_directory()
                                ? needed.contains(entry.path)
                                : copy == given.end() || !copy->second.fits(entry.stamp);
    if (is_written || keeps_copies) deleted.erase(entry.path);
    if (!deleted.contains(entry.path)) needed.insert(parent_of(entry.path));
  }
  std::erase_if(results.entries,
                [&](const FileEntry& entry) { return deleted.contains(entry.path); });
  return deleted;
}

Lineage lineage_of_deleted(const std::string& path, const std::string& job, const Lineages& given) {
  Lineage lineage = given.contains(path) ? given.at(path) : Lineage();
  if (std::exchange(lineage.size, Lineage::kDeleted) != Lineage::kDeleted)
    lineage.writers.push_back(job);
  return lineage;
}

std::string in_words(const EarlierJob& job) {
  return job.step.empty() ? "job " + job.id : "step " + job.step;
}

}  // namespace

std::vector<FileList> inherit_results(const JobDir& dir, const std::vector<EarlierJob>& earlier) {
  std::vector<FileList> lists;
  std::map<std::string, std::vector<Offer>> offers;
  for (const EarlierJob& job : earlier) {
    const JobDir earlier_dir{parent_of(dir.path) + "/" + job.id};
    const Lineages given = load_lineages(earlier_dir);
    Strings edited;
    FileList& files = lists.emplace_back(results_to_inherit(dir, job, edited));
    if (!edited.empty() && !job.is_carried_on) {
      throw Error(
          format("{} wrote {}, and the code has another version that is newer than that "
                 "job; take yours away, or run both from the start",
                 in_words(job), some_of(edited)));
    }
    for (const std::string& path : take_out_deleted(earlier_dir, given, job.is_carried_on, files))
      offers[path].push_back({lists.size() - 1, false, lineage_of_deleted(path, job.id, given)});
    for (const FileEntry& entry : files.entries) {
      offers[entry.path].push_back(
          {lists.size() - 1, entry.is_directory(), lineage_of(dir, files, entry, job.id, given)});
    }
  }
  Json lineages = Json::object();
  std::map<std::pair<size_t, size_t>, Strings> conflicts;
  for (auto& [path, some] : offers) {
    // Those that no other has gone on from.
    std::vector<Offer> latest;
    for (const Offer& offer : some) {
      const auto has_it = [&](const Offer& other) { return other.comes_from(offer); };
      if (std::ranges::any_of(latest, has_it)) continue;
      std::erase_if(latest, [&](const Offer& other) { return offer.comes_from(other); });
      latest.push_back(offer);
    }
    std::ranges::stable_partition(latest, std::not_fn(&Offer::is_deletion));
    Offer& taken = latest.front();
    for (size_t i = 1; i < latest.size() && !latest[i].is_deletion(); ++i) {
      const Offer& other = latest[i];
      const bool is_same = taken.is_directory || other.is_directory
                               ? taken.is_directory && other.is_directory
                               : have_same_content(lists[taken.from].root + "/" + path,
                                                   lists[other.from].root + "/" + path);
      if (!is_same) conflicts[{taken.from, other.from}].push_back(path);
      Strings& writers = taken.lineage.writers;
      if (writers.size() < kMostWriters)
        writers.insert(writers.begin(), other.lineage.writers.back());
    }
    // The user has edited it since, and so it was spared.
    const bool is_spared = taken.is_deletion() && is_present(dir.code() + "/" + path);
    if (!taken.is_directory && !is_spared) append(lineages, path, taken.lineage);
    some = {taken};
  }
  if (!conflicts.empty()) {
    const auto& [pair, paths] = *conflicts.begin();
    throw Error(
        format("{} and {} left different files of one name: {}; have one of them write "
               "under another name or into $COVEY_OUTPUT",
               in_words(earlier[pair.first]), in_words(earlier[pair.second]), some_of(paths)));
  }
  for (size_t from = 0; from < lists.size(); ++from) {
    std::erase_if(lists[from].entries, [&](const FileEntry& entry) {
      const Offer& taken = offers.at(entry.path).front();
      return taken.from != from && !(taken.is_directory && entry.is_directory());
    });
  }
  if (lineages.empty()) return lists;
  std::string bytes;
  Json::to_msgpack(lineages, bytes);
  make_directories(parent_of(lineages_path(dir)), 0700);
  write_file(lineages_path(dir), bytes);
  return lists;
}

void drop_deleted_code(const JobDir& dir, const std::vector<EarlierJob>& earlier) {
  for (const EarlierJob& job : earlier) {
    const JobDir earlier_dir{parent_of(dir.path) + "/" + job.id};
    PathSet deleted = job.own_directory ? files_deleted_by(job, dir)
                                        : deletions_of(earlier_dir).value_or(PathSet());
    for (const auto& [path, lineage] : load_lineages(earlier_dir)) {
      if (lineage.size == Lineage::kDeleted) deleted.insert(path);
    }
    delete_from_code(dir, earlier_dir, deleted);
  }
}

void share_inherited_files(const JobDir& dir) {
  constexpr int64_t kLarge = int64_t{1} << 20;
  for (const auto& [path, lineage] : load_lineages(dir)) {
    if (lineage.size < kLarge || lineage.writers.empty()) continue;
    const std::string own = workdir_root(dir) + "/" + path;
    const std::string first = first_copy_of(dir, path, lineage);
    if (!lineage.fits(stamp_of(own)) || !lineage.fits(stamp_of(first)) ||
        !have_same_content(own, first))
      continue;
    const std::string draft = format("{}/{}link", parent_of(own), kStagingPrefix);
    if (link(first.c_str(), draft.c_str()) == 0) std::ignore = rename(draft.c_str(), own.c_str());
    unlink(draft.c_str());
  }
}

}  // namespace covey
