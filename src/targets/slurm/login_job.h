#pragma once

// A job for a cluster whose login node ssh reaches. The Covey that is sent there takes the steps of
// `covey run` on a login node, and its deputy lasts only as long as the session.

#include "targets/driver.h"

namespace covey {

std::unique_ptr<PreparedJob> prepare_login_job(JobRequest request, Diagnostics& diagnostics);
Finding examine_login(const std::string& topic, const Job& job);

}  // namespace covey
