#include "results/collection.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/utf8.h"
#include "os/fd.h"

namespace covey {
namespace {

std::string suffix_of(const Contributor& who) { return ".from-" + who.name; }

void rename_or_throw(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) throw_errno("cannot write " + printable(to));
}

bool is_present(const std::string& path) { return stamp_of(path) != FileStamp(); }

}  // namespace

Collection::Collection(std::string directory, std::function<FileList()> list)
    : directory_(std::move(directory)), list_(std::move(list)) {}

FileList Collection::files_for(const Contributor& who, bool is_new) {
  const std::scoped_lock lock(mutex_);
  FileList files = list_();
  const std::string suffix = suffix_of(who);
  std::set<std::string> replaced;
  for (FileEntry& entry : files.entries) {
    if (entry.is_directory() || !entry.path.ends_with(suffix)) continue;
    entry.sent_as = entry.path.substr(0, entry.path.size() - suffix.size());
    replaced.insert(entry.sent_as);
  }
  const int64_t seen = std::exchange(given_[who], version_);
  const auto is_news = [&](const FileEntry& entry) {
    const auto found = writers_.find(entry.path);
    return found != writers_.end() && entry.sent_as.empty() && !found->second.contains(who) &&
           std::ranges::any_of(found->second, [&](const auto& by) { return by.second > seen; });
  };
  std::erase_if(files.entries, [&](const FileEntry& entry) {
    return replaced.contains(entry.path) || (!is_new && !entry.is_directory() && !is_news(entry));
  });
  return files;
}

void Collection::accept(const Contributor& who, const Staging& arrived, const Strings& deleted) {
  const std::scoped_lock lock(mutex_);
  ++version_;
  for (const FileEntry& entry : list_files(arrived.path()).entries) {
    if (!entry.is_directory()) {
      settle(who, arrived.path(), entry.path);
    } else if (!is_present(directory_ + "/" + entry.path)) {
      directories_.insert(entry.path);
    }
  }
  arrived.commit();
  for (const std::string& path : deleted) forget(who, path);
  // Deepest first. A checkpoint may be a directory, and an empty one would be taken for the latest.
  for (const std::string& path :
       std::set<std::string, std::greater<>>(deleted.begin(), deleted.end())) {
    if (directories_.contains(path)) rmdir((directory_ + "/" + path).c_str());
  }
}

// Decides under which name a file that has arrived is to be moved in.
void Collection::settle(const Contributor& who, const std::string& staging,
                        const std::string& path) {
  const std::string theirs = staging + "/" + path;
  const std::string ours = directory_ + "/" + path;
  auto& writers = writers_[path];
  const auto keep_apart = [&] {
    rename_or_throw(theirs, theirs + suffix_of(who));
    writers.erase(who);
    writers_[path + suffix_of(who)] = {{who, version_}};
  };
  const auto rival = std::ranges::find_if(
      writers, [&](const auto& by) { return by.first != who && by.second > given_[who]; });
  if (is_present(ours + suffix_of(who))) {
    keep_apart();
  } else if (rival == writers.end() || !is_present(ours)) {
    writers = {{who, version_}};
  } else if (have_same_content(theirs, ours)) {
    writers[who] = version_;
  } else if (rival->first < who) {
    keep_apart();
  } else {
    rename_or_throw(ours, ours + suffix_of(rival->first));
    writers_[path + suffix_of(rival->first)] = {{rival->first, version_}};
    writers = {{who, version_}};
  }
}

void Collection::forget(const Contributor& who, std::string path) {
  if (writers_.contains(path + suffix_of(who))) path += suffix_of(who);
  const auto found = writers_.find(path);
  if (found == writers_.end() || found->second.erase(who) == 0 || !found->second.empty()) return;
  unlink((directory_ + "/" + path).c_str());
  writers_.erase(found);
}

}  // namespace covey
