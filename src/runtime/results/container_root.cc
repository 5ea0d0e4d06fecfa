#include "runtime/results/container_root.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/utf8.h"
#include "system/archives/ignore.h"
#include "system/os/file.h"

namespace covey {
namespace {

bool is_mounted_on(const std::string& path) {
  struct statx info{};
  return statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &info) == 0 &&
         (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

void restore_directory(const std::string& from, const std::string& to, Strings& left_out) {
  namespace fs = std::filesystem;
  for (const std::string& name : list_directory(from)) {
    const std::string source = format("{}/{}", from, name);
    const std::string place = format("{}/{}", to, name);
    if (is_mounted_on(place)) {
      left_out.push_back(place);
      continue;
    }
    std::error_code error;
    const fs::file_status status = fs::symlink_status(source, error);
    if (fs::is_directory(status) != fs::is_directory(fs::symlink_status(place, error)) ||
        !fs::is_directory(status)) {
      fs::remove(place, error);
    }
    if (fs::is_directory(status)) {
      fs::create_directory(place, source, error);
      if (!error) restore_directory(source, place, left_out);
    } else if (fs::is_symlink(status)) {
      fs::copy_symlink(source, place, error);
    } else if (fs::copy_file(source, place, error)) {
      fs::last_write_time(place, fs::last_write_time(source, error), error);
    }
    if (error == std::errc::no_space_on_device || error == std::errc::io_error)
      throw Error(format("cannot write {}: {}", printable(place), error.message()));
    if (error) left_out.push_back(place);
    remove_tree(source);
  }
}

}  // namespace

bool is_container_result(const std::string& path, const Strings& starts) {
  constexpr std::array kSystem{"/bin",  "/dev",       "/etc",     "/lib",     "/lib64",
                               "/sbin", "/opt/conda", "/proc",    "/run",     "/sys",
                               "/tmp",  "/var/cache", "/var/lib", "/var/log", "/var/tmp"};
  // Not all of /usr, since many images have their program in /usr/src/app.
  constexpr std::array kInstalled{"/bin",   "/cuda",    "/etc", "/include", "/lib",  "/lib32",
                                  "/lib64", "/libexec", "/man", "/sbin",    "/share"};
  const auto is_installed_in = [&](const std::string& prefix) {
    return std::ranges::any_of(kInstalled,
                               [&](const char* name) { return lies_within(path, prefix + name); });
  };
  const auto has_step = [&](const char* step) { return contains(path + "/", step); };
  const auto holds = [&](const std::string& directory) { return lies_within(path, directory); };
  if (has_step("/__pycache__/") || has_step("/.cache/")) return false;
  if (std::ranges::any_of(starts, holds)) return true;
  return std::ranges::none_of(kSystem, holds) && !has_step("/.") && !has_step("/site-packages/") &&
         !is_installed_in("/usr") && !is_installed_in("/usr/local");
}

FileList list_container_root(const std::string& workdir, Strings starts) {
  starts.push_back(absolute_path("."));
  IgnoreRules rules;
  rules.add("/", normalise_text(try_read_file(workdir + "/" + kIgnoreFile).value_or("")));
  FileList files = list_files_where("/", [&](const std::string& name, bool is_directory) {
    const std::string path = "/" + name;
    const auto leads_to = [&](const std::string& start) { return lies_within(start, path); };
    return (is_container_result(path, starts) || std::ranges::any_of(starts, leads_to)) &&
           !rules.ignores(format("/{}{}", kContainerFolder, path), is_directory);
  });
  // What the job's user cannot read is the image's.
  files.unreadable.clear();
  for (FileEntry& entry : files.entries)
    entry.sent_as = format("{}/{}", kContainerFolder, entry.path);
  return files;
}

Strings restore_container_root(const std::string& workdir) {
  const std::string folder = format("{}/{}", workdir, kContainerFolder);
  Strings left_out;
  if (!is_directory(folder)) return left_out;
  restore_directory(folder, "", left_out);
  remove_tree(folder);
  return left_out;
}

}  // namespace covey
