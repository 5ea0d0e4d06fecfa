#include "targets/host/container_files.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/results/container_root.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

using Path = std::filesystem::path;

constexpr const char* kLinks = ".links";

bool lies_in_any(const std::string& path, const Strings& directories) {
  return std::ranges::any_of(directories,
                             [&](const auto& each) { return lies_within(path, each); });
}

std::string from_root(const Path& path) {
  const std::string text = (Path("/") / path).lexically_normal();
  return text.size() > 1 && text.ends_with('/') ? text.substr(0, text.size() - 1) : text;
}

struct ContainerLayout {
  explicit ContainerLayout(const Container& container) {
    const Json facts = Json::parse(container.ask({"container", "inspect", container.name})).at(0);
    was_started = !facts.at("State").value("StartedAt", "").starts_with("0001-");
    workdir = from_root(facts.at("Config").value("WorkingDir", ""));
    for (const Json& mount : facts.at("Mounts")) {
      (mount.value("Type", "") == "volume" ? volumes : binds)
          .push_back(from_root(mount.value("Destination", "")));
    }
  }

  bool is_result(const std::string& path) const {
    return !lies_in_any(path, binds) && is_container_result(path, {workdir});
  }

  bool has_bind_in(const std::string& directory) const {
    return directory == "/" || std::ranges::any_of(binds, [&](const auto& bind) {
             return lies_within(bind, directory);
           });
  }

  bool was_started;
  std::string workdir;
  Strings binds;    // Directories of this machine, which keep what is written in them.
  Strings volumes;  // The image's own, which go with the container and are in no diff.
};

// A directory is listed for what changed in it, so only those with nothing listed below are taken.
std::set<std::string> changed_paths(const Container& container, const ContainerLayout& layout) {
  std::set<std::string> paths;
  std::set<std::string> parents{layout.workdir};
  for (const std::string& line : split(container.ask({"diff", container.name}), '\n')) {
    if (line.size() < 3 || line[2] != '/') continue;
    if (line[0] != 'D' && layout.is_result(line.substr(2))) paths.insert(line.substr(2));
    parents.insert(parent_of(line.substr(2)));
  }
  std::erase_if(paths, [&](const std::string& path) {
    return parents.contains(path) || layout.has_bind_in(path);
  });
  return paths;
}

// Replaces whatever is in the way, so that no link from an earlier run is followed.
void make_way_for(const std::string& root, const Path& path) {
  make_directories(root);
  Path step = root;
  for (const Path& name : path.parent_path().relative_path()) {
    step /= name;
    if (!std::filesystem::is_directory(std::filesystem::symlink_status(step))) unlink(step.c_str());
    make_directories(step);
  }
}

// An earlier version stays until this one is whole.
void save_entry(archive* reader, archive_entry* entry, const std::string& root,
                const std::string& base, const std::string& path) {
  const char* twin = archive_entry_hardlink(entry);
  const char* target = archive_entry_symlink(entry);
  if (twin == nullptr && target == nullptr && archive_entry_filetype(entry) != AE_IFREG) return;
  make_way_for(root, path);
  const std::string draft = root + ".part";
  unlink(draft.c_str());
  bool is_whole = false;
  if (twin != nullptr) {
    is_whole = link((root + from_root(base + "/" + twin)).c_str(), draft.c_str()) == 0;
    // Its content came under a name that is no result, as when a cache is linked from.
    if (!is_whole && errno == ENOENT) return;
  } else if (target != nullptr) {
    is_whole = symlink(target, draft.c_str()) == 0;
  } else {
    Fd file =
        open_file(draft, O_WRONLY | O_CREAT | O_EXCL, (archive_entry_perm(entry) & 0777U) | 0600U);
    const timespec time{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    is_whole = archive_read_data_into_fd(reader, file.get()) == ARCHIVE_OK &&
               futimens(file.get(), std::array{time, time}.data()) == 0 &&
               close(file.release()) == 0;
  }
  if (!is_whole || rename(draft.c_str(), (root + path).c_str()) != 0) {
    const std::string reason = error_text(errno);
    unlink(draft.c_str());
    throw Error(format("cannot write {}{}: {}", root, path, reason));
  }
}

// Saves the wanted files of a directory. For "/" it takes the image's whole tree, without mounts.
void save_from(const Container& container, const std::string& directory,
               const std::function<bool(const std::string&)>& is_wanted) {
  Pipe pipe = make_pipe();
  Strings argv{container.engine, "cp", container.name + ":" + directory, "-"};
  if (directory == "/") argv = {container.engine, "export", container.name};
  const pid_t pid =
      spawn({argv, current_environment(), {}, {-1, pipe.writer.get(), STDERR_FILENO}});
  pipe.writer.reset();
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  int result = archive_read_open_fd(reader.get(), pipe.reader.get(), size_t{256} << 10U);
  while (result == ARCHIVE_OK || result == ARCHIVE_WARN) {
    archive_entry* entry = nullptr;
    result = archive_read_next_header(reader.get(), &entry);
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) break;
    const std::string base = parent_of(directory);
    const std::string path = from_root(base + "/" + archive_entry_pathname(entry));
    if (is_wanted(path)) save_entry(reader.get(), entry, container.kept, base, path);
  }
  if (result == ARCHIVE_EOF) read_all(pipe.reader.get());
  pipe.reader.reset();
  if (!wait_for(pid).ok() || result != ARCHIVE_EOF)
    throw Error(format("`{}` failed", join(argv, " ")));
}

}  // namespace

std::string Container::ask(Strings arguments) const {
  const std::string verb = arguments.at(0);
  arguments.insert(arguments.begin(), engine);
  Captured said = capture({std::move(arguments), current_environment()}, {},
                          {std::chrono::hours(24), size_t{1} << 30U});
  if (!said.status.ok()) throw Error(format("`{} {}` failed: {}", engine, verb, trim(said.errors)));
  return std::move(said.output);
}

bool Container::is_whole() const {
  const Strings lines =
      split(ask({"ps", "--all", "--filter=name=" + name, "--format={{.Names}} {{.State}}"}), '\n');
  return std::ranges::any_of(lines, [&](const std::string& line) {
    return line.starts_with(name + " ") && !lower(line).ends_with(" removing");
  });
}

void Container::remove() const {
  remove_tree(kept + kLinks);
  ask({"rm", "--force", "--volumes", name});
}

void Container::save_files() const {
  const ContainerLayout layout(*this);
  // It has only what restore_files gave it, which may have been cut short.
  if (!layout.was_started) return;
  const std::set<std::string> changed = changed_paths(*this, layout);
  // The engine's `cp` would also read through the mounts in a directory, a data set perhaps.
  std::set<std::string> directories;
  for (const std::string& path : changed)
    directories.insert(layout.has_bind_in(parent_of(path)) ? "/" : parent_of(path));
  if (directories.contains("/")) directories = {"/"};
  Strings saved;
  for (const std::string& directory : directories) {
    if (lies_in_any(directory, saved)) continue;
    save_from(*this, directory, [&](const std::string& path) { return changed.contains(path); });
    saved.push_back(directory);
  }
  for (const std::string& volume : layout.volumes) {
    if (layout.is_result(volume) || lies_within(layout.workdir, volume))
      save_from(*this, volume, [&](const std::string& path) { return layout.is_result(path); });
  }
}

void Container::restore_files() const {
  namespace fs = std::filesystem;
  const ContainerLayout layout(*this);
  // The engine would write through a mount, over the user's own files. So it gets links to the
  // rest.
  const std::string links = kept + kLinks;
  remove_tree(links);
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(kept)) {
      const std::string path = from_root(entry.path().lexically_relative(kept));
      if (fs::is_directory(entry.symlink_status()) || lies_in_any(path, layout.binds)) continue;
      make_directories(parent_of(links + path));
      fs::create_hard_link(entry.path(), links + path);
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(format("cannot pass on the files in {}: {}", kept, error.code().message()));
  }
  if (is_directory(links)) ask({"cp", "--archive", links + "/.", name + ":/"});
  remove_tree(links);
}

}  // namespace covey
