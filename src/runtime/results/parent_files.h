#pragma once

// A script that saves to `../checkpoints` writes beside its working directory, among Covey's own
// files. Those writes are kept by moving them into a folder of the working directory.

#include <string>

#include "base/text.h"

namespace covey {

inline constexpr const char* kParentFolder = "parent-directory";

// Moves in all that lies beside `root`, but for the `own` names and their drafts, and leaves links
// in their place. Nothing may be writing there. Throws Error.
void gather_parent_files(const std::string& root, const Strings& own);

// Makes those links for files that were gathered elsewhere and copied into `root`.
void link_parent_files(const std::string& root);

}  // namespace covey
