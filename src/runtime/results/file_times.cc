#include "runtime/results/file_times.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <thread>

#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr size_t kMostOrdered = 5;
constexpr int64_t kNanosInSecond = 1'000'000'000;

// As in epoch_3 and model.ckpt-100.
std::string without_digits(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

std::string plain_name_of(const std::string& path) {
  return without_digits(path.substr(path.rfind('/') + 1));
}

void keep_newest(std::map<int64_t, std::string>& paths, int64_t time, const std::string& path) {
  paths[time] = path;
  if (paths.size() > kMostOrdered) paths.erase(paths.begin());
}

void set_modified(const std::string& path, int64_t time) {
  const std::array<timespec, 2> times{
      {{0, UTIME_OMIT}, {time / kNanosInSecond, time % kNanosInSecond}}};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

// Returns its new ctime. Setting the time of access changes that, and nothing that matters.
int64_t renew_change_time(const std::string& path) {
  const std::array<timespec, 2> times{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  return stamp_of(path).changed;
}

// False on a file system whose ticks are too long to wait for.
bool await_next_tick(const std::string& path) {
  using namespace std::chrono_literals;
  const Instant give_up = now() + 50ms;
  for (const int64_t present = renew_change_time(path);; std::this_thread::sleep_for(250us)) {
    const bool is_late = now() > give_up;
    if (renew_change_time(path) != present) return true;
    if (is_late) return false;
  }
}

}  // namespace

void FileTimes::note(const std::string& arrived, const std::string& destination) {
  const FileList files = list_files(arrived);
  // Backwards, so that a folder comes after its contents.
  for (size_t i = files.entries.size(); i-- > 0;) {
    const FileEntry& entry = files.entries[i];
    const std::string path = destination + "/" + entry.path;
    int64_t time = entry.stamp.modified;
    if (entry.is_directory()) {
      time =
          folders_.try_emplace(path, stamp_of(arrived + "/" + entry.path).modified).first->second;
    } else {
      keep_newest(files_[without_digits(std::filesystem::path(path).extension())], time, path);
    }
    int64_t& oldest = oldest_.try_emplace(plain_name_of(path), time).first->second;
    oldest = std::min(oldest, time);
    if (!contains(entry.path, "/")) continue;
    int64_t& of_parent = folders_[path.substr(0, path.rfind('/'))];
    of_parent = std::max(of_parent, time);
  }
}

std::vector<FileEntry> FileTimes::backdate_code(const std::string& root,
                                                const Baseline& code) const {
  std::vector<FileEntry> changed;
  if (oldest_.empty()) return changed;
  for (FileEntry& entry : list_files(root, Scope::kWorkdir).entries) {
    const auto oldest = oldest_.find(plain_name_of(entry.path));
    if (oldest == oldest_.end() || !code.has(entry)) continue;
    const std::string path = root + "/" + entry.path;
    if (stamp_of(path).modified < oldest->second) continue;
    set_modified(path, oldest->second - kNanosInSecond);
    if (entry.is_directory()) continue;
    entry.stamp = stamp_of(path);
    changed.push_back(std::move(entry));
  }
  return changed;
}

void FileTimes::put_in_order() const {
  std::map<std::string, Newest> kinds = files_;
  for (const auto& [path, time] : folders_) {
    set_modified(path, time);
    keep_newest(kinds[path.substr(0, path.rfind('/') + 1)], time, path);
  }
  for (size_t age = kMostOrdered; age-- > 0;) {
    Strings due;
    for (const auto& [kind, paths] : kinds) {
      if (age < paths.size())
        due.push_back(std::next(paths.rbegin(), static_cast<ptrdiff_t>(age))->second);
    }
    if (!due.empty() && !await_next_tick(due.front())) return;
    std::ranges::for_each(due, renew_change_time);
  }
}

}  // namespace covey
