#include "system/os/view.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/mount_point.h"
#include "system/os/process.h"

namespace covey {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHostRoot = "/.covey-host";

void write_setting(const char* path, const std::string& text) {
  if (!write_all(open_file(path, O_WRONLY).get(), text))
    throw_errno(format("cannot write {}", path));
}

void enter_namespaces() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (unshare(CLONE_NEWNS | CLONE_NEWUTS) != 0) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWUTS) != 0) {
      // The system's words for this one speak of a full disk.
      if (errno == ENOSPC) throw Error("a limit in /proc/sys/user allows no more of them");
      throw_errno("cannot make a user namespace");
    }
    // After a change of user, /proc/self would still belong to root.
    prctl(PR_SET_DUMPABLE, 1);
    // The user stays who they are, and what they start gets no privileges.
    write_setting("/proc/self/setgroups", "deny");
    write_setting("/proc/self/uid_map", format("{0} {0} 1", user));
    write_setting("/proc/self/gid_map", format("{0} {0} 1", group));
  }
  if (mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
    throw_errno("cannot make mounts private");
}

bool try_bind(const std::string& source, const std::string& target) {
  return mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0;
}

void make_mount_point(const std::string& path, bool directory) {
  if (directory) {
    make_directories(path);
  } else {
    make_directories(parent_of(path));
    open_file(path, O_WRONLY | O_CREAT);
  }
}

std::string path_of(const Fd& fd) { return format("/proc/self/fd/{}", fd.get()); }

std::string nearest_existing(std::string path) {
  while (!exists(path)) path = parent_of(path);
  return path;
}

// Puts a directory in memory over `target`, with each entry of `original` bound into it, and
// returns it.
Fd mirror(const std::string& original, const std::string& target) {
  const Fd directory = open_file(original, O_PATH | O_DIRECTORY);
  struct stat info{};
  fstat(directory.get(), &info);
  const Strings names = list_directory(original);
  if (mount("tmpfs", target.c_str(), "tmpfs", 0,
            format("mode={:o}", info.st_mode % 010000).c_str()) != 0) {
    throw_errno("cannot mount over " + original);
  }
  // Keeps the copy out of itself, when the stage lies within what is mirrored.
  mount(nullptr, target.c_str(), nullptr, MS_UNBINDABLE, nullptr);
  for (const std::string& name : names) {
    const std::string source = path_of(directory) + "/" + name;
    const std::string copy = target + "/" + name;
    std::error_code error;
    const fs::file_status status = fs::symlink_status(source, error);
    if (fs::is_symlink(status)) {
      fs::copy_symlink(source, copy, error);
    } else if (!error) {
      make_mount_point(copy, fs::is_directory(status));
      try_bind(source, copy);  // An entry may have gone meanwhile.
    }
  }
  mount(nullptr, target.c_str(), nullptr, MS_PRIVATE, nullptr);
  return open_file(target, O_PATH);
}

void make_read_only(const std::string& path) {
  struct statvfs info{};
  statvfs(path.c_str(), &info);
  // In a user namespace, a remount has to repeat the flags that the mount came with.
  unsigned long flags = MS_REMOUNT | MS_BIND | MS_RDONLY;
  for (const auto& [has, flag] : std::initializer_list<std::pair<unsigned long, unsigned long>>{
           {ST_NOSUID, MS_NOSUID}, {ST_NODEV, MS_NODEV}, {ST_NOEXEC, MS_NOEXEC}}) {
    if ((info.f_flag & has) != 0) flags |= flag;
  }
  if (mount(nullptr, path.c_str(), nullptr, flags, nullptr) != 0)
    throw_errno("cannot make " + path + " read-only");
}

class Builder {
 public:
  void mirror_root(const std::string& stage) {
    mirrors_.push_back(mirror("/", stage));
    const std::string host_root = stage + kHostRoot;
    make_directories(host_root);
    if (syscall(SYS_pivot_root, stage.c_str(), host_root.c_str()) != 0 || chdir("/") != 0) {
      throw_errno("cannot change the root");
    }
    has_own_root_ = true;
  }

  // Returns the target with its links resolved.
  std::string add(const Fd& source, const std::string& wanted) {
    std::string target = absolute_path(wanted);
    const std::string holder = nearest_existing(target);
    if (holder != target && !is_mirror(holder) && !may_write_in(holder)) {
      if (holder == "/") throw Error("cannot mount " + wanted + ": a link leads it to " + target);
      mirrors_.push_back(mirror(holder, holder));
    }
    // Held until this process ends.
    for (Fd& held : hold_mount_point(target, is_directory(path_of(source)))) held.release();
    if (!try_bind(path_of(source), target)) throw_errno("cannot mount " + wanted);
    volumes_.push_back(target);
    return target;
  }

  void finish() const {
    if (has_own_root_) {
      umount2(kHostRoot, MNT_DETACH);
      rmdir(kHostRoot);
    }
    // What was written in one would go with the view.
    for (const Fd& directory : mirrors_) {
      if (mount(nullptr, path_of(directory).c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr) != 0)
        throw_errno("cannot make a directory in memory read-only");
    }
  }

 private:
  bool is_mirror(const std::string& directory) const {
    const auto device_of = [](const std::string& path) {
      struct stat info{};
      stat(path.c_str(), &info);
      return info.st_dev;
    };
    return std::ranges::any_of(mirrors_, [&](const Fd& other) {
      return device_of(path_of(other)) == device_of(directory);
    });
  }

  bool may_write_in(const std::string& directory) const {
    // Root could, but every program on the machine would find an /etc/mpi or a /data.
    constexpr std::array<std::string_view, 4> kSystem{"/", "/etc", "/opt", "/usr"};
    const bool is_systems =
        std::ranges::count(kSystem, directory) > 0 && std::ranges::count(volumes_, directory) == 0;
    return !is_systems && access(directory.c_str(), W_OK) == 0;
  }

  std::vector<Fd> mirrors_;
  Strings volumes_;
  bool has_own_root_ = false;
};

}  // namespace

void enter_view(const View& view) {
  enter_namespaces();
  const std::string hostname = view.hostname.substr(0, HOST_NAME_MAX - 1);
  if (!hostname.empty() && sethostname(hostname.data(), hostname.size()) != 0)
    throw_errno("cannot set the host name");
  // Outer mounts first. All sources are opened beforehand, since a mount may hide one.
  std::vector<Mount> mounts = view.mounts;
  std::ranges::stable_sort(
      mounts, {}, [](const Mount& entry) { return std::ranges::count(entry.target, '/'); });
  std::vector<Fd> sources;
  for (const Mount& entry : mounts) sources.push_back(open_file(entry.source, O_PATH));
  Builder builder;
  const auto needs_entry_in_root = [](const Mount& entry) {
    const std::string target = absolute_path(entry.target);
    return !exists(target) && nearest_existing(target) == "/";
  };
  if (std::ranges::any_of(mounts, needs_entry_in_root)) builder.mirror_root(view.stage);
  Strings read_only;
  for (size_t i = 0; i < mounts.size(); ++i) {
    const std::string target = builder.add(sources[i], mounts[i].target);
    if (mounts[i].read_only) read_only.push_back(target);
  }
  std::ranges::for_each(read_only, make_read_only);
  builder.finish();
}

void remove_mount_points(const std::vector<Mount>& mounts) {
  for (const Mount& inner : mounts) {
    remove_mount_point(absolute_path(inner.target));
    for (const Mount& outer : mounts) {
      if (inner.target.starts_with(outer.target + "/"))
        remove_mount_point(absolute_path(outer.source + inner.target.substr(outer.target.size())));
    }
  }
}

std::optional<std::string> why_views_are_forbidden() {
  Pipe report = make_pipe();
  const pid_t pid = fork_process("probe", {report.writer.get()}, [&] {
    try {
      enter_view({"probe", "/tmp", {{"/proc", "/.covey-probe"}}});
    } catch (const Error& error) {
      write_all(report.writer.get(), error.what());
    }
    return kExitSuccess;
  });
  report.writer.reset();
  std::string reason = read_all(report.reader.get());
  if (!wait_for(pid).ok()) reason = "the attempt was killed";
  return reason.empty() ? std::nullopt : std::optional(std::move(reason));
}

}  // namespace covey
