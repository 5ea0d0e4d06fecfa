#include "runtime/results/held_saves.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "system/os/file.h"

namespace covey {

COVEY_JSON_MEMBERS(Contributor, order, name)

namespace {

constexpr int kLooksUntilRestless = 4;
// About two minutes, which a large shard may take to write.
constexpr int kLooksUntilLog = 8;

// A number may be hexadecimal, like a hash.
std::string family_of(const std::string& path) {
  std::string family;
  for (size_t at = 0; at < path.size();) {
    const size_t end = std::max(path.find_first_not_of("0123456789abcdef", at), at + 1);
    const std::string word = path.substr(at, end - at);
    family += word.find_first_of("0123456789") == std::string::npos ? word : std::string(1, '\0');
    at += word.size();
  }
  return family;
}

bool is_appended(const std::string& earlier, const std::string& later) {
  constexpr uint64_t kMostCompared = uint64_t{1} << 20U;
  const Fd before = try_open(earlier, O_RDONLY | O_NOFOLLOW);
  const Fd after = try_open(later, O_RDONLY | O_NOFOLLOW);
  const uint64_t size = file_size(before.get());
  if (!before || size == 0 || file_size(after.get()) <= size) return false;
  const uint64_t length = std::min(size, kMostCompared);
  std::string old_end;
  std::string same_place;
  read_at(before.get(), size - length, length, old_end);
  read_at(after.get(), size - length, length, same_place);
  return old_end == same_place;
}

// The leading part of `path` that is of one of these families, or nothing.
std::string part_among(const std::string& path, const auto& families) {
  for (size_t end = 0; end != std::string::npos && !families.empty();) {
    end = path.find('/', end + 1);
    if (std::string part = path.substr(0, end); families.contains(family_of(part))) return part;
  }
  return {};
}

int count_in(const std::map<std::string, int>& counts, const std::string& key) {
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : found->second;
}

}  // namespace

HeldSaves::HeldSaves(std::string directory, std::string notes, Merge merge)
    : directory_(std::move(directory)), notes_(std::move(notes)), merge_(std::move(merge)) {
  const std::optional<std::string> bytes = try_read_file(notes_);
  if (!bytes) return;
  const Json saved = Json::from_msgpack(*bytes);
  saved.at(0).get_to(moment_);
  saved.at(1).get_to(number_);
  saved.at(2).get_to(held_);
  saved.at(3).get_to(deleted_);
  for (const Json& who : saved.at(4)) await(who);
  for (const auto& [who, changes] : held_) {
    for (const auto& [path, moment] : changes) note_owner(path, who.order);
  }
}

void HeldSaves::save_notes() const {
  if (held_.empty()) {
    unlink(notes_.c_str());
    return;
  }
  Json awaited = Json::array();
  for (const auto& [who, writer] : writers_) awaited.push_back(who);
  std::string bytes;
  Json::to_msgpack(Json::array({moment_, number_, held_, deleted_, awaited}), bytes);
  write_file(notes_, bytes);
}

std::string HeldSaves::folder() const { return format("{}/{}", kSetAsideFolder, number_); }

std::string HeldSaves::folder_of(const Contributor& who) const {
  return format("{}/{}/{}", directory_, folder(), who.name);
}

// Empty if there is none.
std::string HeldSaves::last_version(const Contributor& who, const std::string& path) const {
  for (const std::string& root : {held_.contains(who) ? folder_of(who) : directory_, directory_}) {
    if (std::string file = format("{}/{}", root, path); is_present(file)) return file;
  }
  return {};
}

void HeldSaves::note_owner(const std::string& path, int order) {
  Family& family = families_[family_of(path)];
  if (family.first_path.empty()) family.first_path = path;
  family.has_several_paths = family.has_several_paths || path != family.first_path;
  family.owners.insert(order);
}

bool HeldSaves::is_sharded(const std::string& path) const {
  const auto found = families_.find(family_of(path));
  return found != families_.end() && found->second.is_sharded();
}

std::set<std::string> HeldSaves::restless_families() const {
  std::set<std::string> restless;
  for (const auto& [who, writer] : writers_) {
    for (const auto& [family, looks] : writer.changing) {
      if (looks >= kLooksUntilRestless) restless.insert(family);
    }
  }
  return restless;
}

// Returns whether a save may be under way.
bool HeldSaves::note_unfinished(const Contributor& who, const Strings& paths, const Writer& last,
                                Writer& next) {
  bool is_saving = false;
  for (const std::string& path : paths) {
    const std::string family = family_of(path);
    const int looks =
        next.changing.try_emplace(family, count_in(last.changing, family)).first->second;
    next.open[path] = count_in(last.open, path) + 1;
    if (next.open[path] > kLooksUntilLog) continue;
    const bool is_known = !last_version(who, path).empty();
    if (!is_known && !is_sharded(path)) continue;
    active_[family] = moment_;
    is_saving = is_saving || looks < kLooksUntilRestless;
    next.is_rewriting = next.is_rewriting || (is_known && looks < kLooksUntilRestless);
  }
  return is_saving;
}

void HeldSaves::take(const Contributor& who, const Staging& arrived, const Look& look) {
  ++moment_;
  const Contributor watched{who.order, who.name + (look.is_of_container ? "/container" : "")};
  const Writer& last = writers_[watched];
  const std::set<std::string> replaced(look.replaced.begin(), look.replaced.end());
  Writer next{.last_look = look.began};
  Changes changes;
  if (!is_holding()) in_doubt_since_ = 0;
  bool must_wait = is_holding() && in_doubt_since_ == 0;
  bool has_new_family = false;
  const auto note_change = [&](const std::string& path) {
    const std::string family = family_of(path);
    next.changing[family] = count_in(last.changing, family) + 1;
    changes[path] = active_[family] = moment_;
    must_wait = must_wait || is_sharded(path);
  };
  for (const FileEntry& entry : list_files(arrived.path()).entries) {
    changes[entry.path] = entry.is_directory() ? moment_ : 0;
    if (entry.is_directory()) continue;
    const std::string family = family_of(entry.path);
    const bool has_numbers = family != entry.path;
    has_new_family = has_new_family || (has_numbers && !families_.contains(family));
    note_owner(entry.path, who.order);
    const std::string earlier = last_version(who, entry.path);
    const bool is_log = count_in(last.open, entry.path) > kLooksUntilLog;
    // The collection has no earlier version of it to go back to.
    const bool is_code = earlier.empty() && replaced.contains(entry.path);
    if ((is_log || is_code) && !is_sharded(entry.path)) continue;
    if (is_appended(earlier, arrived.path() + "/" + entry.path)) continue;
    if (!earlier.empty()) families_[family].is_rewritten = true;
    note_change(entry.path);
  }
  std::ranges::for_each(look.deleted, note_change);
  must_wait = note_unfinished(who, look.unfinished, last, next) || must_wait;
  writers_[watched] = std::move(next);
  if (look.is_last) forget(watched);

  if (must_wait) {
    in_doubt_since_ = 0;
  } else if (has_new_family && in_doubt_since_ == 0 && writers_.size() > 1) {
    in_doubt_since_ = moment_;
  } else if (in_doubt_since_ == 0) {
    merge_(who, arrived, look.deleted);
    return;
  }
  if (!changes.empty()) {
    if (held_.empty()) {
      for (number_ = 1; is_present(directory_ + "/" + folder());) ++number_;
    }
    make_directories(folder_of(who));
    for (const std::string& path :
         std::set<std::string, std::greater<>>(look.deleted.begin(), look.deleted.end()))
      remove_within(folder_of(who), path);
    arrived.commit(folder_of(who));
    for (const auto& [path, moment] : changes) {
      int64_t& held = held_[who][path];
      held = std::max(held, moment);
      deleted_[who].erase(path);
    }
    deleted_[who].insert(look.deleted.begin(), look.deleted.end());
    save_notes();
  }
  merge_whole();
}

// By family. A save's folder is where the paths of its shards first differ, like ckpt/step-7.
std::map<std::string, HeldSaves::SaveFolder> HeldSaves::kinds_of_folders(
    const std::set<std::string>& shards) const {
  std::map<std::string, std::set<std::string>> members;
  for (const auto& [who, changes] : held_) {
    for (const auto& [path, moment] : changes) {
      if (std::string name = family_of(path); shards.contains(name)) members[name].insert(path);
    }
  }
  std::map<std::string, SaveFolder> kinds;
  for (const auto& [name, paths] : members) {
    const std::string& first = *paths.begin();
    const auto end = std::find(std::ranges::mismatch(first, *paths.rbegin()).in1, first.end(), '/');
    if (end == first.end() || families_.at(name).is_rewritten) continue;
    SaveFolder& kind = kinds[family_of({first.begin(), end})];
    for (const auto& [who, writer] : writers_) {
      if (writer.changing.contains(name)) kind.missing.insert(who.order);
    }
  }
  return kinds;
}

// By path, for what is held in the folders of these restless shards, whether it is due.
std::map<std::string, bool> HeldSaves::judge_folders(const std::set<std::string>& shards,
                                                     int64_t horizon) {
  const std::map<std::string, SaveFolder> kinds = kinds_of_folders(shards);
  std::map<std::string, SaveFolder> folders;
  std::map<std::string, std::string> folder_by_path;
  for (const auto& [who, changes] : held_) {
    for (const auto& [path, moment] : changes) {
      const std::string name = part_among(path, kinds);
      if (name.empty()) continue;
      folder_by_path[path] = name;
      SaveFolder& save = folders.try_emplace(name, kinds.at(family_of(name))).first->second;
      save.missing.erase(who.order);
      if (moment > horizon || deleted_[who].contains(path)) save.is_at_rest = false;
    }
  }
  for (const auto& [who, writer] : writers_) {
    for (const auto& [path, looks] : writer.open)
      folders[part_among(path, kinds)].is_at_rest = false;
  }
  std::set<std::string> whole;
  for (const auto& [name, save] : folders) {
    if (save.is_at_rest && save.missing.empty()) whole.insert(name);
  }
  if (!whole.empty()) older_folders_.merge(std::exchange(newest_folders_, whole));
  std::map<std::string, bool> verdicts;
  for (const auto& [path, name] : folder_by_path)
    verdicts[path] = whole.contains(name) || older_folders_.contains(name);
  return verdicts;
}

void HeldSaves::merge_whole() {
  // Every writer has been looked at since then.
  int64_t horizon = moment_;
  for (const auto& [who, writer] : writers_) horizon = std::min(horizon, writer.last_look);
  std::erase_if(active_, [&](const auto& family) { return family.second <= horizon; });
  if (in_doubt_since_ != 0) {
    merge_where(
        [&](const std::string&, int64_t at) { return at == 0 || in_doubt_since_ <= horizon; });
    return;
  }
  const std::set<std::string> restless = restless_families();
  const bool is_saving = std::ranges::any_of(
      active_, [&](const auto& family) { return !restless.contains(family.first); });
  std::set<std::string> shards = restless;
  std::erase_if(shards, [&](const std::string& family) { return !families_[family].is_sharded(); });
  if (shards.empty()) {
    // A file like `latest` may now come to name one of them.
    newest_folders_.clear();
    older_folders_.clear();
  }
  std::map<std::string, bool> in_folders;
  if (!shards.empty() && !is_saving) in_folders = judge_folders(shards, horizon);
  merge_where([&](const std::string& path, int64_t moment) {
    if (moment == 0 || is_saving) return moment == 0;
    if (const auto found = in_folders.find(path); found != in_folders.end()) return found->second;
    const std::string name = family_of(path);
    if (!restless.contains(name)) return moment <= horizon;
    return shards.empty() && (moment <= horizon || families_[name].is_rewritten);
  });
}

void HeldSaves::merge_all() {
  merge_where([](const std::string&, int64_t) { return true; });
}

void HeldSaves::merge_where(const std::function<bool(const std::string&, int64_t)>& is_due) {
  bool has_merged = false;
  for (auto& [who, changes] : held_) {
    Strings due;
    for (const auto& [path, moment] : changes) {
      if (is_due(path, moment)) due.push_back(path);
    }
    if (due.empty()) continue;
    const Staging staging(directory_);
    Strings deleted;
    for (const std::string& path : due) {
      const std::string from = format("{}/{}", folder_of(who), path);
      const std::string to = format("{}/{}", staging.path(), path);
      if (deleted_[who].contains(path)) {
        deleted.push_back(path);
      } else if (is_directory(from) && !try_read_link(from)) {
        make_directories(to);
      } else if (is_present(from)) {
        make_directories(parent_of(to));
        if (rename(from.c_str(), to.c_str()) != 0) throw_errno("cannot write " + printable(to));
      }
    }
    merge_(who, staging, deleted);
    for (const std::string& path : due) changes.erase(path);
    for (const std::string& path : deleted) deleted_[who].erase(path);
    if (changes.empty()) try_remove_tree(folder_of(who));
    has_merged = true;
  }
  if (!has_merged) return;
  std::erase_if(held_, [](const auto& entry) { return entry.second.empty(); });
  for (const std::string& name : {folder(), std::string(kSetAsideFolder)})
    rmdir((directory_ + "/" + name).c_str());
  save_notes();
}

HeldSaves::SetAside HeldSaves::end_attempt() {
  bool is_torn = false;
  for (const auto& [who, writer] : writers_) is_torn = is_torn || writer.is_rewriting;
  for (const auto& [who, changes] : held_) {
    for (const auto& [path, moment] : changes) is_torn = is_torn || is_sharded(path);
  }
  if (writers_.empty() || !is_torn) merge_all();
  SetAside aside{folder()};
  for (const auto& [who, changes] : std::exchange(held_, {})) {
    for (const auto& [path, moment] : changes) aside.paths[who].push_back(path);
  }
  writers_.clear();
  deleted_.clear();
  save_notes();
  return aside;
}

}  // namespace covey
