#include "server/queue/snapshots.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <map>

#include "base/format.h"
#include "base/sha256.h"
#include "runtime/store/job_table.h"
#include "system/archives/archive.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr time_t kSecondsToSubmit = 60;
constexpr time_t kSecondsCached = time_t{24} * 60 * 60;

std::set<std::string> snapshots_of_jobs(const std::string& home) {
  std::set<std::string> names;
  // A submission outlasts its last job until it is pruned, which a full disk may not allow.
  JobTable(home).database().each_row(
      "SELECT snapshot FROM submissions WHERE ticket IN (SELECT submission FROM jobs)"
      " UNION SELECT body ->> 'snapshot' FROM documents WHERE kind = 'workflow'",
      {}, [&](const Strings& row) { names.insert(row.front()); });
  return names;
}

}  // namespace

Snapshots::Hold::Hold(const Snapshots& snapshots, std::string name)
    : snapshots_(snapshots), name_(std::move(name)) {
  const std::scoped_lock lock(snapshots_.mutex_);
  snapshots_.held_.insert(name_);
}

Snapshots::Hold::~Hold() {
  const std::scoped_lock lock(snapshots_.mutex_);
  snapshots_.held_.erase(snapshots_.held_.find(name_));
  // The submission that it was waiting for has come.
  const timespec past{time(nullptr) - kSecondsToSubmit, 0};
  if (!name_.empty())
    utimensat(AT_FDCWD, snapshots_.path_of(name_).c_str(), std::array{past, past}.data(), 0);
}

std::string Snapshots::name_for(const std::string& user, const std::string& digest) {
  if (!is_sha256(digest))
    throw HttpError(400, "a snapshot is named by its SHA-256, in lower-case hexadecimal");
  return format("{}-{}", url_encode(user), digest);
}

bool Snapshots::renew(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  return utimensat(AT_FDCWD, path_of(name).c_str(), nullptr, 0) == 0;
}

void Snapshots::receive(const std::string& name, Exchange& exchange) const {
  const auto no_room = [] {
    return HttpError(507,
                     "the server's disk is full, so it takes no new work; `covey rm` makes room");
  };
  if (!make_room()) throw no_room();
  make_directories(directory_, 0700);
  const std::string draft_name = "upload-" + random_hex(8);
  const Hold held(*this, draft_name);
  const std::string draft = path_of(draft_name);
  const Fd file = open_file(draft, O_RDWR | O_CREAT | O_EXCL);
  try {
    Sha256 hash;
    // The limit is on the contents. Tar pads each file, and ends with a block of its own.
    exchange.read_body(static_cast<uint64_t>(2 * limit_) + (16U << 10U),
                       [&](std::string_view bytes) {
                         hash.add(bytes);
                         if (!make_room() || !write_all(file.get(), bytes)) throw no_room();
                       });
    if (!name.ends_with(hash.finish()))
      throw HttpError(400, "the archive does not have that SHA-256");
    check_archive(file.get(), limit_);
    if (fsync(file.get()) != 0 || !make_room() || futimens(file.get(), nullptr) != 0 ||
        rename(draft.c_str(), path_of(name).c_str()) != 0) {
      throw no_room();
    }
    sync_path(directory_);
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
}

Snapshots::Hold Snapshots::hold(const std::string& user, const std::string& digest) const {
  return {*this, is_sha256(digest) ? name_for(user, digest) : ""};
}

Strings Snapshots::unused_for(time_t seconds) const {
  std::multimap<time_t, std::string> old;
  for (const std::string& name : list_directory(directory_)) {
    struct stat info{};
    if (!held_.contains(name) && stat(path_of(name).c_str(), &info) == 0 &&
        info.st_mtime <= time(nullptr) - seconds) {
      old.emplace(info.st_mtime, name);
    }
  }
  if (old.empty()) return {};
  const std::set<std::string> in_use = snapshots_of_jobs(home_);
  Strings unused;
  for (const auto& [age, name] : old) {
    if (!in_use.contains(name)) unused.push_back(name);
  }
  return unused;
}

bool Snapshots::make_room() const {
  if (has_room(home_)) return true;
  const std::scoped_lock lock(mutex_);
  try {
    for (const std::string& name : unused_for(kSecondsToSubmit)) {
      if (has_room(home_)) break;
      unlink(path_of(name).c_str());
    }
  } catch (const Error&) {
    return false;  // Any of them may be in use.
  }
  return has_room(home_);
}

void Snapshots::collect() const {
  const std::scoped_lock lock(mutex_);
  for (const std::string& name : unused_for(kSecondsCached)) unlink(path_of(name).c_str());
}

}  // namespace covey
