#include "targets/nodes/node_dir.h"

#include <unistd.h>

#include "system/os/file.h"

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
  if (is_owner) try_remove_tree(path);
}

}  // namespace covey
