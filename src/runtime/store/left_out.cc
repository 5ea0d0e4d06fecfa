#include "runtime/store/left_out.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/utf8.h"
#include "core/diagnosis/left_out.h"
#include "system/archives/ignore.h"
#include "system/os/file.h"

namespace covey {
namespace {

std::string left_out_file(const JobDir& dir) { return dir.path + "/left-out"; }

}  // namespace

void note_left_out(const JobDir& dir, Strings paths) {
  if (paths.empty()) return;
  paths.resize(std::min(paths.size(), kMostLeftOut));
  try {
    write_file(left_out_file(dir), join(paths, std::string_view("\0", 1)));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The disk is full, which the job will hear of.
  }
}

std::optional<std::string> advice_on_left_out(const JobDir& dir, const Failure& failure) {
  const auto text = try_read_file(left_out_file(dir));
  if (!text) return std::nullopt;
  Strings lines = failure.lines;
  lines.push_back(failure.detail);
  const std::string id = std::filesystem::path(dir.path).filename();
  // In the store or a cluster's shared directory, and in a pod.
  const auto path =
      find_missed_path(lines, split(*text, '\0'), {"/" + id + "/code/", "/covey/code/"});
  if (!path) return std::nullopt;
  return printable(format(
      "{} was left out of the snapshot by .gitignore or .coveyignore; add the line {} to the "
      "workdir's .coveyignore, or give the job a path to it outside the snapshot",
      *path, rule_to_ship(*path)));
}

}  // namespace covey
