#include "runtime/results/path_set.h"

#include "base/text.h"
#include "system/os/file.h"

namespace covey {

PathSet paths_in(std::string_view listing) {
  const Strings paths = split(listing, '\0');
  PathSet set(paths.begin(), paths.end());
  set.erase("");
  return set;
}

PathSet load_paths(const std::string& file) { return paths_in(try_read_file(file).value_or("")); }

void save_paths(const std::string& file, const PathSet& paths) {
  std::string listing;
  for (const std::string& path : paths) listing += path + '\0';
  write_file(file, listing);
}

}  // namespace covey
