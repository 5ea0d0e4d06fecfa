#include "runtime/results/collection.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "runtime/results/path_set.h"
#include "system/os/fd.h"
#include "system/os/file.h"

namespace covey {
namespace {

void rename_or_throw(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) throw_errno("cannot write " + printable(to));
}

}  // namespace

Collection::Collection(std::string directory, std::function<FileList()> list, bool is_of_workdirs)
    : directory_(std::move(directory)), list_(std::move(list)), is_of_workdirs_(is_of_workdirs) {}

void Collection::keep_notes_at(std::string path) {
  notes_ = std::move(path);
  if (const std::optional<std::string> bytes = try_read_file(notes_)) {
    const Json notes = Json::from_msgpack(*bytes);
    notes.at(0).get_to(version_);
    notes.at(1).get_to(given_);
    notes.at(2).get_to(writers_);
    notes.at(3).get_to(apart_);
    notes.at(4).get_to(directories_);
  }
}

void Collection::save_notes() const {
  if (notes_.empty() || writers_.empty()) return;
  // File names need not be UTF-8.
  std::string bytes;
  Json::to_msgpack(Json::array({version_, given_, writers_, apart_, directories_}), bytes);
  write_file(notes_, bytes);
}

FileList Collection::files_for(const Contributor& who, bool is_new) {
  const std::scoped_lock lock(mutex_);
  FileList files = list_();
  std::set<std::string> lacking = std::exchange(lacking_[who], {});
  for (const auto& [path, name] : std::exchange(apart_[who], {})) lacking.insert(name);
  const int64_t seen = std::exchange(given_[who], version_);
  save_notes();
  const auto is_news = [&](const FileEntry& entry) {
    const auto found = writers_.find(entry.path);
    return found != writers_.end() && !found->second.contains(who) &&
           std::ranges::any_of(found->second, [&](const auto& by) { return by.second > seen; });
  };
  std::erase_if(files.entries, [&](const FileEntry& entry) {
    if (lies_within(entry.path, kSetAsideFolder) || entry.path == kDeletedList) return true;
    return !is_new && !entry.is_directory() && !is_news(entry) && !lacking.contains(entry.path);
  });
  return files;
}

Strings Collection::deleted_for(const Contributor& who) {
  const std::scoped_lock lock(mutex_);
  Strings paths;
  for (const auto& [path, version] : deletions_) {
    if (version > given_[who] && !is_present(directory_ + "/" + path)) paths.push_back(path);
  }
  return paths;
}

void Collection::hold_saves(std::string notes) {
  held_.emplace(directory_, std::move(notes), std::bind_front(&Collection::merge, this));
  for (const FileEntry& entry : list_().entries) {
    if (entry.is_directory() || lies_within(entry.path, kSetAsideFolder)) continue;
    const auto found = writers_.find(entry.path);
    const bool is_known = found != writers_.end() && !found->second.empty();
    held_->note_owner(entry.path, is_known ? found->second.begin()->first.order : -1);
  }
}

void Collection::await(const Contributor& who) {
  const std::scoped_lock lock(mutex_);
  if (held_) held_->await(who);
}

void Collection::forget_writer(const Contributor& who) {
  const std::scoped_lock lock(mutex_);
  if (held_) held_->forget(who);
}

int64_t Collection::moment() {
  const std::scoped_lock lock(mutex_);
  return held_ ? held_->moment() : 0;
}

bool Collection::is_holding() {
  const std::scoped_lock lock(mutex_);
  return held_ && held_->is_holding();
}

void Collection::end_attempt() {
  const std::scoped_lock lock(mutex_);
  has_attempt_ended_ = true;
}

Strings Collection::release() {
  const std::scoped_lock lock(mutex_);
  if (!held_) return {};
  if (!std::exchange(has_attempt_ended_, false)) {
    held_->merge_all();
    return {};
  }
  const HeldSaves::SetAside aside = held_->end_attempt();
  if (aside.paths.empty()) return {};
  // Those who made these changes have them undone.
  ++version_;
  Strings files;
  for (const auto& [who, paths] : aside.paths) {
    for (const std::string& path : paths) {
      deletions_[path] = version_;
      lacking_[who].insert(path);
      if (!is_directory(format("{}/{}/{}/{}", directory_, aside.folder, who.name, path)))
        files.push_back(path);
    }
  }
  return {
      format("the latest changes of {} may lack the part that was on a lost machine, so the job's "
             "files are as they were before; those changes are in {}",
             some_of(files), aside.folder)};
}

void Collection::accept(const Contributor& who, const Staging& arrived, const Look& look) {
  const std::scoped_lock lock(mutex_);
  held_ ? held_->take(who, arrived, look) : merge(who, arrived, look.deleted);
}

void Collection::merge(const Contributor& who, const Staging& arrived, const Strings& deleted) {
  ++version_;
  const FileList files = list_files(arrived.path());
  for (const FileEntry& entry : files.entries) {
    if (!entry.is_directory()) {
      settle(who, arrived.path(), entry.path);
    } else if (!is_present(directory_ + "/" + entry.path)) {
      directories_.insert(entry.path);
    }
  }
  arrived.commit();
  list_deleted(files, deleted);
  for (const std::string& path : deleted) forget(who, path);
  // Deepest first. A checkpoint may be a directory, and an empty one would be taken for the latest.
  for (const std::string& path :
       std::set<std::string, std::greater<>>(deleted.begin(), deleted.end())) {
    if (directories_.contains(path)) rmdir((directory_ + "/" + path).c_str());
    deletions_[path] = version_;
    if (is_present(directory_ + "/" + path)) lacking_[who].insert(path);
  }
  if (files.has_files() || !deleted.empty()) save_notes();
}

void Collection::list_deleted(const FileList& arrived, const Strings& deleted) const {
  const std::string list = directory_ + "/" + kDeletedList;
  const PathSet before = load_paths(list);
  PathSet paths = before;
  for (const std::string& path : deleted) {
    if (is_of_workdirs_ && !writers_.contains(path) && !directories_.contains(path))
      paths.insert(path);
  }
  for (const FileEntry& entry : arrived.entries) paths.erase(entry.path);
  if (paths != before) save_paths(list, paths);
}

// Decides under which name a file that has arrived is to be moved in.
void Collection::settle(const Contributor& who, const std::string& staging,
                        const std::string& path) {
  const std::string theirs = staging + "/" + path;
  const std::string ours = directory_ + "/" + path;
  auto& writers = writers_[path];
  const auto rival = std::ranges::find_if(
      writers, [&](const auto& by) { return by.first != who && by.second > given_[who]; });
  const bool is_apart = apart_[who].contains(path);
  if (!is_apart && (rival == writers.end() || !is_present(ours))) {
    writers = {{who, version_}};
  } else if (!is_apart && have_same_content(theirs, ours)) {
    writers[who] = version_;
  } else if (is_apart || rival->first < who) {
    rename_or_throw(theirs, staging + "/" + name_apart(who, path));
    writers.erase(who);
  } else {
    rename_or_throw(ours, directory_ + "/" + name_apart(rival->first, path));
    writers = {{who, version_}};
  }
}

std::string Collection::name_apart(const Contributor& who, const std::string& path) {
  std::string& name = apart_[who][path];
  for (int number = 1; name.empty(); ++number) {
    name = path + ".from-" + who.name + (number > 1 ? "." + std::to_string(number) : "");
    if (is_present(directory_ + "/" + name)) name.clear();
  }
  writers_[name] = {{who, version_}};
  return name;
}

void Collection::forget(const Contributor& who, std::string path) {
  if (apart_[who].contains(path)) path = apart_[who][path];
  const auto found = writers_.find(path);
  if (found == writers_.end() || found->second.erase(who) == 0 || !found->second.empty()) return;
  unlink((directory_ + "/" + path).c_str());
  deletions_[path] = version_;
  writers_.erase(found);
}

}  // namespace covey
