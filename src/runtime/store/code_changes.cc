#include "runtime/store/code_changes.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>

#include "base/format.h"
#include "base/json.h"
#include "runtime/results/file_list.h"
#include "runtime/results/path_set.h"
#include "runtime/store/job_times.h"
#include "runtime/store/provenance.h"
#include "system/archives/inventory.h"
#include "system/archives/selection.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "system/os/user.h"

namespace covey {
namespace {

Instant instant_of(const statx_timestamp& time) {
  return Instant(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000));
}

// When this job, and the later ones of its directory, were running.
class RunningTimes {
 public:
  RunningTimes(Store& store, const JobRecord& first) {
    Strings ids;
    store.list(
        {},
        [&](const Json& summary, const JobCursor& place) {
          if (place.created >= first.created) ids.push_back(summary["id"]);
          return place.created >= first.created;
        },
        [](const std::string&) {});
    for (const std::string& id : ids) {
      try {
        const JobView job = store.load(id);
        if (job.record.directory == first.directory && job.state.started)
          spans_.push_back(running_time_of(job));
      } catch (const NoSuchJob&) {  // NOLINT(bugprone-empty-catch): it has just been removed.
      }
    }
  }

  bool has(Instant time) const {
    return std::ranges::any_of(spans_, [&](const TimeSpan& span) { return is_during(span, time); });
  }

 private:
  std::vector<TimeSpan> spans_;
};

// A file of code or settings by its path, and a folder that was listed whole as "./" or "path/".
constexpr const char* kCodeNames = "files/code-names";
constexpr size_t kMostCodeNameBytes = size_t{16} << 20U;

std::string folder_key(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

// Where Lightning, Hydra, TensorBoard, Weights & Biases and MLflow keep each run's settings. They
// fill up under runs by hand too, and people clear them away.
bool is_among_runs(const std::string& path) {
  constexpr std::array kFolders{"/lightning_logs/", "/outputs/", "/multirun/",
                                "/runs/",           "/wandb/",   "/mlruns/"};
  return std::ranges::any_of(kFolders,
                             [&](const char* name) { return ("/" + path).starts_with(name); });
}

struct FolderOfCode {
  Strings code;
  Strings folders;
};

// Absent for what is most likely data, or an environment. It looks at names alone, to be quick.
std::optional<FolderOfCode> list_folder_of_code(const std::string& path) {
  constexpr size_t kMostEntries = 1000;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(path.c_str()), closedir);
  if (!stream) return std::nullopt;
  FolderOfCode folder;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  for (size_t count = 0; const dirent* entry = readdir(stream.get()); ++count) {
    const std::string name = &entry->d_name[0];
    if (count > kMostEntries || name == "pyvenv.cfg" || name == "conda-meta") return std::nullopt;
    const bool is_folder =
        entry->d_type == DT_DIR || (entry->d_type == DT_UNKNOWN && is_directory(path + name));
    if (!is_folder && looks_like_code(name, true)) folder.code.push_back(name);
    if (is_folder && !name.starts_with('.') && name != "__pycache__")
      folder.folders.push_back(name + "/");
  }
  return folder;
}

// What a directory is held against.
struct EarlierCode {
  Instant time;
  PathSet names;
  std::function<bool(Instant)> was_job_running;

  // Code is often edited while a job runs, but settings that appear then are the job's own.
  bool is_edit(const Inventory::Entry& file, Instant touched, bool is_in_jobs_folder) const {
    if (touched <= time || is_among_runs(file.path)) return false;
    const bool is_new = names.contains(folder_key(file.path)) && !names.contains(file.path);
    return !was_job_running(touched) ||
           (!is_in_jobs_folder && (file.executable || looks_like_code(file.path, !is_new)));
  }
};

// Also for a folder that is no longer there.
bool is_ignored_folder(const std::string& root, const std::filesystem::path& folder) {
  Selection selection(root);
  std::filesystem::path path = root;
  for (const std::filesystem::path& name : folder) {
    selection.enter(path);
    path /= name;
    if (!selection.takes(path, true)) return true;
  }
  return false;
}

PathSet changes_in_directory(const std::string& directory, const Strings& left_out,
                             const EarlierCode& earlier) {
  Inventory inventory =
      take_inventory(directory, left_out, std::numeric_limits<int64_t>::max() / 2);
  // A job in this directory reads those too, like settings that are kept out of git.
  for (const std::string& path : inventory.ignored) {
    if (looks_like_code(path, true)) inventory.entries.push_back({path});
  }
  PathSet changed;
  PathSet folders{"./"};
  PathSet made_by_jobs;
  for (const Inventory::Entry& entry : inventory.entries) {
    struct statx info{};
    const std::string path = inventory.root + "/" + entry.path;
    statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_CTIME | STATX_MTIME | STATX_BTIME,
          &info);
    const bool is_jobs = made_by_jobs.contains(folder_key(entry.path));
    if (entry.kind == Inventory::Kind::kDirectory) {
      const Instant born = instant_of(info.stx_btime);
      folders.insert(entry.path + "/");
      if (is_jobs || (born > earlier.time && earlier.was_job_running(born)))
        made_by_jobs.insert(entry.path + "/");
      // Renaming a folder leaves the times of its files alone, and its own mtime.
      const Instant renamed = instant_of(info.stx_ctime);
      if (renamed > std::max(earlier.time, instant_of(info.stx_mtime)) &&
          !earlier.was_job_running(renamed) && !is_among_runs(entry.path + "/"))
        changed.insert(entry.path + "/");
    } else if (earlier.is_edit(entry, instant_of(info.stx_ctime), is_jobs)) {
      changed.insert(entry.path);
    }
  }
  std::string ignored = "/";
  for (const std::string& name : earlier.names) {
    if (name.starts_with(ignored)) continue;
    if (!name.ends_with('/')) {
      if (!is_present(inventory.root + "/" + name)) changed.insert(name);
    } else if (!folders.contains(name) && is_ignored_folder(inventory.root, parent_of(name))) {
      ignored = name;
    }
  }
  return changed;
}

// The job's spec is stored.
Strings but_for_job_file(PathSet changed, const std::string& directory, const JobRecord& record) {
  std::erase_if(changed,
                [&](const std::string& path) { return directory + "/" + path == record.file; });
  return {changed.begin(), changed.end()};
}

}  // namespace

void note_code_names(const JobDir& dir, const std::string& directory) {
  constexpr size_t kMostFolders = 64;
  PathSet names;
  // The shallowest first.
  std::deque<std::string> folders{""};
  for (size_t at = 0; at < std::min(folders.size(), kMostFolders); ++at) {
    const std::string& folder = folders[at];
    const std::optional<FolderOfCode> found = list_folder_of_code(directory + "/" + folder);
    if (!found) continue;
    names.insert(folder_key(folder));
    for (const std::string& name : found->code) names.insert(folder + name);
    for (const std::string& name : found->folders) {
      if (!is_among_runs(folder + name)) folders.push_back(folder + name);
    }
  }
  try {
    const std::string path = dir.path + "/" + kCodeNames;
    make_directories(parent_of(path), 0700);
    save_paths(path, names);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job can do without.
  }
}

Strings changes_since(Store& store, const JobView& job, const std::string& directory) {
  const JobRecord& record = job.record;
  const RunningTimes running(store, record);
  const uid_t uid = record.is_submitted() ? record.uid : geteuid();
  // With the rights of the job's user, whose file it is.
  const Fd note = job.logs().open(std::string("../") + kCodeNames);
  // A job that waited, in a queue or for others, ran what was here when it started.
  const Instant since =
      record.is_submitted() ? job.state.started.value_or(record.created) : record.created;
  PathSet changed;
  {
    const FileIdentity identity(uid, record.is_submitted() ? record.gid : getegid());
    changed =
        changes_in_directory(directory, {store.home(), record.output},
                             {since, paths_in(note ? read_all(note.get(), kMostCodeNameBytes) : ""),
                              [&](Instant time) { return running.has(time); }});
  }
  // git runs what a repository's settings name, so it reads only the server's own user's.
  if (const auto git = git_state_of(job);
      git && !git->is_dirty && uid == geteuid() && only_alphanumeric_or(git->commit, "")) {
    if (const auto differing =
            ask_git(directory, {"diff", "--name-only", "--relative", "-z", git->commit, "--"})) {
      for (const std::string& path : paths_in(ask_git(directory, {"ls-files", "-z"}).value_or("")))
        changed.erase(path);
      changed.merge(paths_in(*differing));
    }
  }
  return but_for_job_file(std::move(changed), directory, record);
}

Strings edits_while_waiting(const std::string& home, const JobRecord& rerun,
                            const std::string& directory) {
  if (!rerun.same_code || rerun.same_code->as_job.empty()) return {};
  const std::string note = format("{}/jobs/{}/{}", home, rerun.same_code->as_job, kCodeNames);
  // What it has waited for is other jobs, which may have written here at any time.
  const EarlierCode earlier{rerun.same_code->checked, load_paths(note),
                            [](Instant) { return true; }};
  return but_for_job_file(changes_in_directory(directory, {home, rerun.output}, earlier), directory,
                          rerun);
}

}  // namespace covey
