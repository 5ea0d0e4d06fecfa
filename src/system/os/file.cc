#include "system/os/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/error.h"

namespace covey {
namespace {

namespace fs = std::filesystem;

bool read_into(int fd, size_t limit, std::string& content) {
  for (size_t block = 4096; content.size() < limit;
       block = std::min<size_t>(block * 2, 1U << 20U)) {
    const size_t used = content.size();
    content.resize(used + std::min(block, limit - used));
    const ssize_t count = read(fd, content.data() + used, content.size() - used);
    content.resize(used + static_cast<size_t>(std::max<ssize_t>(count, 0)));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return false;
  }
  return true;
}

}  // namespace

Fd try_open(const std::string& path, int flags, mode_t mode) {
  return Fd(open(path.c_str(), flags | O_CLOEXEC, mode));
}

Fd open_file(const std::string& path, int flags, mode_t mode) {
  Fd fd = try_open(path, flags, mode);
  if (!fd) throw_errno("cannot open " + path);
  return fd;
}

std::string read_all(int fd, size_t limit) {
  std::string content;
  if (!read_into(fd, limit, content)) throw_errno("cannot read the input");
  return content;
}

std::optional<std::string> try_read_file(const std::string& path, size_t limit) {
  const Fd fd = try_open(path, O_RDONLY);
  std::string content;
  if (!fd || !read_into(fd.get(), limit, content)) return std::nullopt;
  return content;
}

std::string read_file(const std::string& path, size_t limit) {
  auto content = try_read_file(path, limit);
  if (!content) throw_errno("cannot read " + path);
  return std::move(*content);
}

void read_at(int fd, uint64_t offset, size_t size, std::string& buffer) {
  buffer.resize(size);
  size_t filled = 0;
  while (filled < size) {
    const ssize_t count =
        pread(fd, buffer.data() + filled, size - filled, static_cast<off_t>(offset + filled));
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    if (count > 0) filled += static_cast<size_t>(count);
  }
  buffer.resize(filled);
}

uint64_t file_size(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 ? static_cast<uint64_t>(info.st_size) : 0;
}

void write_file(const std::string& path, std::string_view content, mode_t mode) {
  const std::string draft = path + "." + std::to_string(getpid()) + ".tmp";
  const Fd fd = try_open(draft, O_WRONLY | O_CREAT | O_TRUNC, mode);
  if (!fd || !write_all(fd.get(), content) || rename(draft.c_str(), path.c_str()) != 0) {
    const int error = errno;
    unlink(draft.c_str());
    throw Error("cannot write " + path + ": " + error_text(error));
  }
}

void sync_path(const std::string& path) {
  if (fsync(open_file(path, O_RDONLY).get()) != 0) throw_errno("cannot write " + path);
}

Fd memory_file(std::string_view content) {
  Fd file(memfd_create("covey", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), content)) throw_errno("cannot make a file in memory");
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::optional<std::string> try_read_link(const std::string& path) {
  std::error_code error;
  const std::filesystem::path target = std::filesystem::read_symlink(path, error);
  return error ? std::nullopt : std::optional(target.string());
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_directory(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode);
}

void make_directories(const std::string& path, mode_t mode) {
  int result = mkdir(path.c_str(), mode);
  if (result != 0 && errno == ENOENT && parent_of(path) != path) {
    make_directories(parent_of(path));
    result = mkdir(path.c_str(), mode);
  }
  if (result == 0) return;
  const int error = errno == EEXIST ? ENOTDIR : errno;
  if (!is_directory(path)) throw Error("cannot create " + path + ": " + error_text(error));
}

void let_others_pass(const std::string& directory) {
  std::error_code ignored;
  fs::permissions(directory, fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add,
                  ignored);
}

namespace {

std::error_code remove_all_of(const std::string& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (std::error_code ignored;
      error != std::errc::permission_denied || !fs::is_directory(fs::symlink_status(path, ignored)))
    return error;
  // A job may have made a directory read-only.
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
  for (const std::string& name : list_directory(path)) try_remove_tree(fs::path(path) / name);
  fs::remove(path, error);
  return error;
}

}  // namespace

void try_remove_tree(const std::string& path) {
  [[maybe_unused]] const std::error_code ignored = remove_all_of(path);
}

void remove_tree(const std::string& path) {
  if (const std::error_code error = remove_all_of(path))
    throw Error("cannot remove " + path + ": " + error.message());
}

Strings list_directory(const std::string& path) {
  Strings names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

bool lies_within(const std::string& path, const std::string& directory) {
  return path.starts_with(directory) &&
         (path.size() == directory.size() || path[directory.size()] == '/');
}

std::string parent_of(const std::string& path) { return fs::path(path).parent_path(); }

std::string absolute_path(const std::string& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) throw Error("cannot find the current directory: " + error.message());
  const fs::path canonical = fs::weakly_canonical(absolute, error);
  std::string result = error ? absolute.lexically_normal() : canonical;
  if (result.size() > 1 && result.ends_with('/')) result.pop_back();
  return result;
}

}  // namespace covey
