#include "server/snapshots.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "base/format.h"
#include "base/sha256.h"
#include "os/file.h"
#include "os/system.h"
#include "snapshot/archive.h"

namespace covey {

std::string Snapshots::name_for(const std::string& user, const std::string& digest) {
  if (!is_sha256(digest))
    throw HttpError(400, "a snapshot is named by its SHA-256, in lower-case hexadecimal");
  return format("{}-{}", url_encode(user), digest);
}

bool Snapshots::renew(const std::string& name) const {
  return utimensat(AT_FDCWD, path_of(name).c_str(), nullptr, 0) == 0;
}

void Snapshots::receive(const std::string& name, Exchange& exchange) const {
  const auto no_room = [] {
    return HttpError(507,
                     "the server's disk is full, so it takes no new work; `covey rm` makes room");
  };
  if (!has_room(parent_of(directory_))) throw no_room();
  make_directories(directory_, 0700);
  const std::string draft = path_of("upload-" + random_hex(8));
  const Fd file = open_file(draft, O_RDWR | O_CREAT | O_EXCL);
  try {
    Sha256 hash;
    // The limit is on the contents. Tar pads each file, and ends with a block of its own.
    exchange.read_body(static_cast<uint64_t>(2 * limit_) + (16U << 10U),
                       [&](std::string_view bytes) {
                         hash.add(bytes);
                         if (!write_all(file.get(), bytes)) throw no_room();
                       });
    if (!name.ends_with(hash.finish()))
      throw HttpError(400, "the archive does not have that SHA-256");
    check_archive(file.get(), limit_);
    if (fsync(file.get()) != 0 || !has_room(directory_) ||
        rename(draft.c_str(), path_of(name).c_str()) != 0) {
      throw no_room();
    }
    sync_path(directory_);
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
}

void Snapshots::collect(const std::set<std::string>& in_use) const {
  constexpr time_t kDay = time_t{24} * 60 * 60;
  for (const std::string& name : list_directory(directory_)) {
    struct stat info{};
    if (!in_use.contains(name) && stat(path_of(name).c_str(), &info) == 0 &&
        info.st_mtime < time(nullptr) - kDay) {
      unlink(path_of(name).c_str());
    }
  }
}

}  // namespace covey
