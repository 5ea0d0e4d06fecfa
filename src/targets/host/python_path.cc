#include "targets/host/python_path.h"

#include <algorithm>
#include <string>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/host_job.h"

namespace covey {

void point_into_snapshot(const HostJob& job, Strings& environment) {
  const auto workdir = get_env(kSnapshotOfVariable);
  // A job that `covey run` starts inside a submitted one inherits the variable.
  if (!workdir || !job.options.queued || job.gang.job.code || !is_directory(job.checkout)) return;
  environment.push_back(format("{}={}", kSnapshotVariable, job.checkout));

  const std::string prefix = "PYTHONPATH=";
  const auto own = std::ranges::find_if(
      environment, [&](const std::string& entry) { return entry.starts_with(prefix); });
  std::string before = job.options.engine ? "" : get_env("PYTHONPATH").value_or("");
  if (own != environment.end()) before = own->substr(prefix.size());
  Strings entries = split(before, ':');
  for (std::string& entry : entries) {
    if (!entry.starts_with('/')) continue;
    const std::string real = absolute_path(entry);
    if (!lies_within(real, *workdir)) continue;
    // What the snapshot left out, a virtual environment say, is only where it was.
    if (const std::string copy = job.checkout + real.substr(workdir->size()); exists(copy))
      entry = copy;
  }
  const std::string after = join(entries, ":");
  if (after == before) return;
  if (own != environment.end()) environment.erase(own);
  environment.push_back(prefix + after);
}

}  // namespace covey
