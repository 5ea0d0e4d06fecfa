#include "targets/nodes/node_dir.h"

#include <unistd.h>

#include <cstdio>

#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

std::array<FarDirectory, 2> NodeDir::areas(bool collected) const {
  if (collected) return {{{path + "/files/collected/workdir"}, {path + "/files/collected/output"}}};
  return {
      {{job().code(), Scope::kWorkdir, {"code", "code.baseline", "code.baseline.first", "files"}},
       {path + "/files/output"}}};
}

bool NodeDir::has_collection() const { return exists(path + "/files/collected"); }

void NodeDir::offer_copy() const {
  for (const FarDirectory& area : areas(true)) unlink((area.path + ".baseline").c_str());
}

void NodeDir::remove(bool is_owner) const {
  unlink(alias().path.c_str());
  if (!is_owner) return;
  // All at once, or a collector would take the files that have gone for deleted by the job.
  const std::string aside = path + ".removed-" + random_hex(4);
  try_remove_tree(rename(path.c_str(), aside.c_str()) == 0 ? aside : path);
}

}  // namespace covey
