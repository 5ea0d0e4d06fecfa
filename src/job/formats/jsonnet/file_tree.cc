#include "job/formats/jsonnet/file_tree.h"

#include <filesystem>
#include <set>

#include "job/spec/limits.h"
#include "system/os/file.h"

namespace covey {
namespace {

std::string key_for(const std::string& path) {
  return (std::filesystem::path("/") / path).lexically_normal().relative_path();
}

}  // namespace

std::optional<std::string> FileTree::read(const std::string& path) const {
  if (only_ == nullptr) return try_read_file(path, kMaxSpecBytes + 1);
  const auto found = only_->find(key_for(path));
  if (found == only_->end()) return std::nullopt;
  return found->second.substr(0, kMaxSpecBytes + 1);
}

bool FileTree::has(const std::string& path) const {
  return only_ == nullptr ? exists(path) : only_->contains(key_for(path)) || !list(path).empty();
}

Strings FileTree::list(const std::string& directory) const {
  if (only_ == nullptr) return list_directory(directory);
  const std::string prefix = key_for(directory + "/");
  std::set<std::string> names;
  for (auto file = only_->lower_bound(prefix);
       file != only_->end() && file->first.starts_with(prefix); ++file) {
    const std::string rest = file->first.substr(prefix.size());
    names.insert(rest.substr(0, rest.find('/')));
  }
  return {names.begin(), names.end()};
}

}  // namespace covey
