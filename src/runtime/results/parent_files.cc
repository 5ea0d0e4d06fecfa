#include "runtime/results/parent_files.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/format.h"
#include "base/utf8.h"
#include "system/os/file.h"

namespace covey {
namespace {

std::string gathered_path(const std::string& root, const std::string& name) {
  return format("{}/{}/{}", root.substr(root.rfind('/') + 1), kParentFolder, name);
}

}  // namespace

void gather_parent_files(const std::string& root, const Strings& own) {
  if (!is_directory(root)) return;
  const std::string parent = parent_of(root) + "/";
  for (const std::string& name : list_directory(parent)) {
    const auto is_own = [&](const std::string& known) {
      return name == known || (name.starts_with(known + ".") && name.ends_with(".tmp"));
    };
    const std::string gathered = gathered_path(root, name);
    std::error_code ignored;
    if (std::ranges::any_of(own, is_own) ||
        std::filesystem::read_symlink(parent + name, ignored) == gathered) {
      continue;
    }
    make_directories(root + "/" + kParentFolder);
    remove_tree(parent + gathered);  // The job has replaced the link to it.
    if (rename((parent + name).c_str(), (parent + gathered).c_str()) != 0)
      throw_errno("cannot keep ../" + printable(name));
  }
  link_parent_files(root);
}

void link_parent_files(const std::string& root) {
  for (const std::string& name : list_directory(root + "/" + kParentFolder)) {
    std::error_code ignored;
    std::filesystem::create_symlink(gathered_path(root, name), parent_of(root) + "/" + name,
                                    ignored);
  }
}

}  // namespace covey
