#include "runtime/store/code_overlay.h"

#include <cstdio>
#include <map>

#include "runtime/results/staging.h"
#include "runtime/store/own_directory.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"

namespace covey {
namespace {

bool has_other_content(const Checksums& before, const Checksums& present, const std::string& path) {
  return before.contains(path) && present.contains(path) && before.at(path) != present.at(path);
}

bool has_path_within(const PathSet& paths, const std::string& directory) {
  const auto next = paths.lower_bound(directory + "/");
  return next != paths.end() && next->starts_with(directory + "/");
}

}  // namespace

FileList results_to_inherit(const JobDir& dir, const EarlierJob& earlier, Strings& edited) {
  if (earlier.own_directory) return files_written_by(earlier, dir);
  const std::string jobs = parent_of(dir.path);
  const JobDir earlier_dir{jobs + "/" + earlier.id};
  const std::string kept = kept_workdir(parent_of(jobs), earlier.id);
  FileList results = exists(kept) ? list_files(kept) : results_of(earlier_dir);
  std::optional<Checksums> recorded = code_checksums(earlier_dir);
  const bool notices_additions = recorded && !earlier.is_carried_on;
  const Checksums before = std::move(recorded).value_or(Checksums());
  const Checksums present = code_checksums(dir).value_or(Checksums());
  std::erase_if(results.entries, [&](const FileEntry& entry) {
    const bool is_added =
        notices_additions && !before.contains(entry.path) && present.contains(entry.path);
    // A copy of the result is no edit.
    const bool is_edited =
        (is_added || has_other_content(before, present, entry.path)) &&
        !have_same_content(results.root + "/" + entry.path, dir.code() + "/" + entry.path);
    if (is_edited) edited.push_back(entry.path);
    return is_edited;
  });
  return results;
}

void delete_from_code(const JobDir& dir, const JobDir& earlier, const PathSet& paths) {
  std::map<std::string, bool> is_directory_now;
  for (const FileEntry& entry : results_of(earlier).entries)
    is_directory_now[entry.path] = entry.is_directory();
  if (paths.empty() && is_directory_now.empty()) return;
  const Checksums before = code_checksums(earlier).value_or(Checksums());
  const Checksums present = code_checksums(dir).value_or(Checksums());
  // By a listing, so that no path leads through a link.
  const FileList code = list_files(dir.code());
  for (size_t i = code.entries.size(); i-- > 0;) {
    const std::string& path = code.entries[i].path;
    if (const auto result = is_directory_now.find(path);
        result != is_directory_now.end() && result->second != code.entries[i].is_directory())
      remove_tree(dir.code() + "/" + path);
    const bool is_folder_now_link =
        code.entries[i].kind == FileEntry::Kind::kLink && has_path_within(paths, path);
    // A directory stays if anything is left in it.
    if (paths.contains(path) && !is_folder_now_link && !has_other_content(before, present, path))
      std::ignore = remove((dir.code() + "/" + path).c_str());
  }
}

}  // namespace covey
