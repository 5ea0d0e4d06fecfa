#include "targets/driver.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/json.h"
#include "runtime/store/record.h"
#include "runtime/store/revival.h"
#include "system/os/file.h"
#include "targets/kubernetes/run/kube_job.h"
#include "targets/slurm/slurm_job.h"

namespace covey {

std::unique_ptr<ClusterJob> prepare_cluster_job(ClusterRequest request, Diagnostics& diagnostics) {
  const bool is_for_slurm = request.job.target.type == TargetType::kSlurm;
  if (request.options.engine || (!request.options.volumes.empty() && !is_for_slurm)) {
    diagnostics.error({{}, request.options.engine ? "--container" : "--volume"},
                      "is for a run on this machine", "leave it out, or pass --on local");
  }
  if (request.job.sweep && request.has_secrets_here) {
    diagnostics.error(
        request.job.where("sweep"), "a sweep is several jobs, and this command is for one",
        "`covey submit` runs them all; for one of them, give each of its parameters with --set");
  }
  if (is_for_slurm) return prepare_slurm_job(request, diagnostics);
  return prepare_kube_job(std::move(request), diagnostics);
}

void resume_as_deputy(Supervision supervision) {
  const Charter charter = supervision.lifecycle.charter();
  supervision.lifecycle = Lifecycle(charter, read_journal(supervision.dir, charter).state);
  const Json note = Json::parse(read_file(supervision.dir.deputy()), nullptr, false);
  if (note.contains("spool")) {
    resume_slurm_job(std::move(supervision), note);
  } else {
    resume_kube_job(std::move(supervision), note.is_object() ? note : Json::object());
  }
}

int revive_as_deputy(const JobDir& dir) {
  for (const int fd : {kJournalFd, kListenerFd}) {
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) throw Error("only Covey itself runs this command");
  }
  resume_as_deputy(
      {dir, Lifecycle(read_record(dir).charter), Journal(Fd(kJournalFd)), Fd(kListenerFd)});
  return kExitSuccess;
}

}  // namespace covey
