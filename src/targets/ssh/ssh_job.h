#pragma once

#include "targets/driver.h"

namespace covey {

std::unique_ptr<PreparedJob> prepare_ssh_job(JobRequest request, Diagnostics& diagnostics);
[[noreturn]] void resume_ssh_job(Supervision supervision, const Json& note);

// The check that comes before a job, on all the hosts of its target.
Finding examine_hosts(const std::string& topic, const Job& job);

}  // namespace covey
