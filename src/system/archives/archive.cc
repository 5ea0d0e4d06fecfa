#include "system/archives/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/sha256.h"
#include "base/utf8.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10U;

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

[[noreturn]] void throw_archive_error(const char* action, archive* handle) {
  const char* text = archive_error_string(handle);
  throw Error(format("{}: {}", action, text != nullptr ? text : "it is damaged"));
}

struct PackSink {
  const std::function<void(std::string_view)>& take;

  static la_ssize_t write(archive* handle, void* context, const void* data, size_t size) {
    auto& sink = *static_cast<PackSink*>(context);
    try {
      sink.take({static_cast<const char*>(data), size});
      return static_cast<la_ssize_t>(size);
    } catch (const Error& error) {
      archive_set_error(handle, EIO, "%s", error.what());
      return -1;
    }
  }
};

void write_header(archive* writer, const Inventory::Entry& entry) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                        archive_entry_free);
  archive_entry_set_pathname(header.get(), entry.path.c_str());
  archive_entry_set_size(header.get(), entry.size);
  mode_t mode = entry.executable ? S_IFREG | 0755 : S_IFREG | 0644;
  if (entry.kind == Inventory::Kind::kDirectory) mode = S_IFDIR | 0755;
  if (entry.kind == Inventory::Kind::kLink) {
    mode = S_IFLNK | 0777;
    archive_entry_set_symlink(header.get(), entry.target.c_str());
  }
  archive_entry_set_mode(header.get(), mode);
  if (archive_write_header(writer, header.get()) < ARCHIVE_WARN) {
    throw_archive_error("cannot make the snapshot", writer);
  }
}

using EntryVisitor =
    std::function<void(archive* reader, archive_entry* entry, const Strings& steps)>;

void for_each_entry(int file, const EntryVisitor& visit) {
  const ArchiveHandle reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  archive_read_support_filter_gzip(reader.get());
  lseek(file, 0, SEEK_SET);
  if (archive_read_open_fd(reader.get(), file, kBlockBytes) != ARCHIVE_OK) {
    throw_archive_error("this is not a tar archive", reader.get());
  }
  std::set<std::string> leaves;  // Digests of names, which may be long.
  for (archive_entry* entry = nullptr;;) {
    const int result = archive_read_next_header(reader.get(), &entry);
    if (result == ARCHIVE_EOF) return;
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) {
      throw_archive_error("cannot read the archive", reader.get());
    }
    const char* stated = archive_entry_pathname(entry);
    const std::string name = stated != nullptr ? stated : "";
    const auto refuse = [&](std::string_view problem) {
      throw Error(format("the archive's entry {} {}", quote(name), problem));
    };
    Strings steps = split(name, '/');
    std::erase_if(steps, [](const std::string& step) { return step.empty() || step == "."; });
    if (name.size() >= PATH_MAX) refuse("has too long a name");
    if (name.starts_with('/') || std::ranges::count(steps, "..") > 0) refuse("leads out of it");
    const mode_t type = archive_entry_filetype(entry);
    if (archive_entry_hardlink(entry) != nullptr ||
        (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK) ||
        (type == AE_IFLNK && archive_entry_symlink(entry) == nullptr)) {
      refuse("is not a file, a directory or a symbolic link");
    }
    std::string trail;
    for (const std::string& step : steps) {
      trail = sha256_of(trail.append("/").append(step));
      if (leaves.contains(trail)) refuse("goes through an earlier link or file");
    }
    if (type != AE_IFDIR) leaves.insert(trail);
    if (steps.empty() && type != AE_IFDIR) refuse("has no name");
    visit(reader.get(), entry, steps);
  }
}

Fd enter_or_make(const Fd& parent, const std::string& name) {
  if (mkdirat(parent.get(), name.c_str(), 0777) != 0 && errno != EEXIST) return {};
  return Fd(openat(parent.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

std::array<timespec, 2> times_of(archive_entry* entry) {
  return {{{0, UTIME_OMIT}, {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}}};
}

bool extract(archive* reader, archive_entry* entry, const Fd& parent, const std::string& name) {
  if (archive_entry_filetype(entry) == AE_IFDIR)
    return static_cast<bool>(enter_or_make(parent, name));
  if (archive_entry_filetype(entry) == AE_IFLNK) {
    return symlinkat(archive_entry_symlink(entry), parent.get(), name.c_str()) == 0;
  }
  const mode_t stated = archive_entry_perm(entry);
  const mode_t mode =
      ((stated & S_IXUSR) != 0 ? 0777U : 0666U) & ((stated & 077U) == 0 ? 0700U : 0777U);
  Fd file(openat(parent.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file || archive_read_data_into_fd(reader, file.get()) != ARCHIVE_OK) return false;
  if (archive_entry_mtime(entry) != 0) futimens(file.get(), times_of(entry).data());
  // A network file system may report a full disk no sooner.
  return close(file.release()) == 0;
}

bool has_content_of(archive* reader, archive_entry* entry, const std::string& path) {
  if (std::error_code ignored; archive_entry_filetype(entry) == AE_IFLNK)
    return std::filesystem::read_symlink(path, ignored) == archive_entry_symlink(entry);
  const Fd file = try_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  const uint64_t size = file_size(file.get());
  if (!file || std::cmp_not_equal(size, archive_entry_size(entry))) return false;
  std::string ours;
  std::string theirs;
  for (uint64_t at = 0; at < size; at += ours.size()) {
    read_at(file.get(), at, std::min<uint64_t>(size - at, kBlockBytes), ours);
    theirs.resize(ours.size());
    if (ours.empty() ||
        archive_read_data(reader, theirs.data(), theirs.size()) != std::ssize(ours) ||
        ours != theirs) {
      return false;
    }
  }
  return true;
}

void stream_archive(const Inventory& inventory, const std::function<void(std::string_view)>& take) {
  PackSink sink{take};
  const ArchiveHandle writer(archive_write_new(), archive_write_free);
  archive_write_set_format_gnutar(writer.get());
  archive_write_set_bytes_per_block(writer.get(), 0);
  archive_write_open(writer.get(), &sink, nullptr, PackSink::write, nullptr);
  std::string block;
  for (const Inventory::Entry& entry : inventory.entries) {
    write_header(writer.get(), entry);
    if (entry.size == 0) continue;
    const std::string path = inventory.root + "/" + entry.path;
    const Fd file = open_file(path, O_RDONLY);
    const auto size = static_cast<uint64_t>(entry.size);
    for (uint64_t done = 0; done < size; done += block.size()) {
      read_at(file.get(), done, std::min<uint64_t>(kBlockBytes, size - done), block);
      if (block.empty()) throw Error(path + " shrank while it was being read; submit again");
      if (archive_write_data(writer.get(), block.data(), block.size()) < 0) {
        throw_archive_error("cannot make the snapshot", writer.get());
      }
    }
  }
  if (archive_write_close(writer.get()) != ARCHIVE_OK) {
    throw_archive_error("cannot make the snapshot", writer.get());
  }
}

}  // namespace

PackedArchive pack_archive(const Inventory& inventory,
                           const std::function<void(int64_t)>& on_progress) {
  PackedArchive packed{memory_file("")};
  Sha256 hash;
  stream_archive(inventory, [&](std::string_view bytes) {
    hash.add(bytes);
    if (!write_all(packed.file.get(), bytes)) throw_errno("cannot make the snapshot");
    packed.size += std::ssize(bytes);
    if (on_progress) on_progress(packed.size);
  });
  packed.digest = hash.finish();
  return packed;
}

void check_archive(int file, int64_t limit) {
  int64_t left = limit;
  for_each_entry(file, [&](archive* reader, archive_entry* entry, const Strings& /*steps*/) {
    left -= kBytesPerEntry + std::clamp<int64_t>(archive_entry_size(entry), 0, limit);
    // Headers can be large too, and compress well.
    if (left < 0 || archive_filter_bytes(reader, 0) / 4 > limit)
      throw Error("the archive unpacks to more than the limit of " + format_size(limit));
  });
}

void unpack_archive(int file, const std::string& directory) {
  Fd parent;
  Strings steps_to_parent;
  std::vector<std::pair<std::string, std::array<timespec, 2>>> directories;
  for_each_entry(file, [&](archive* reader, archive_entry* entry, const Strings& steps) {
    if (steps.empty()) return;
    if (!parent || !std::ranges::equal(steps_to_parent, std::span(steps).first(steps.size() - 1))) {
      steps_to_parent.assign(steps.begin(), steps.end() - 1);
      parent = open_file(directory, O_PATH | O_DIRECTORY);
      for (size_t i = 0; parent && i + 1 < steps.size(); ++i)
        parent = enter_or_make(parent, steps[i]);
    }
    if (!parent || !extract(reader, entry, parent, steps.back())) {
      throw_errno("cannot unpack " + quote(join(steps, "/")));
    }
    if (archive_entry_filetype(entry) == AE_IFDIR && archive_entry_mtime(entry) != 0)
      directories.emplace_back(directory + "/" + join(steps, "/"), times_of(entry));
  });
  for (const auto& [path, times] : directories)
    utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

void read_archived_files(
    int file, const std::function<void(const std::string& path, std::string_view bytes)>& take) {
  std::string block(kBlockBytes, '\0');
  for_each_entry(file, [&](archive* reader, archive_entry* entry, const Strings& steps) {
    if (archive_entry_filetype(entry) != AE_IFREG) return;
    const std::string path = join(steps, "/");
    for (la_ssize_t size = 1; size > 0;) {
      size = archive_read_data(reader, block.data(), block.size());
      if (size < 0) throw_archive_error("cannot read the archive", reader);
      take(path, {block.data(), static_cast<size_t>(size)});
    }
  });
}

Strings unchanged_since_unpacking(int file, const std::string& directory) {
  Strings paths;
  for_each_entry(file, [&](archive* reader, archive_entry* entry, const Strings& steps) {
    std::string path = join(steps, "/");
    if (archive_entry_filetype(entry) != AE_IFDIR &&
        has_content_of(reader, entry, directory + "/" + path)) {
      paths.push_back(std::move(path));
    }
  });
  return paths;
}

}  // namespace covey
