#pragma once

// Volcano's job plugins, to and from Covey's.

#include "base/json_fwd.h"
#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// The container whose command the ray plugin replaces in this task, if any.
std::string main_container_of(const Field& plugins, const Field& task);

// `framework` stands in for plugins that are not listed. The job's roles must be read already.
void read_volcano_plugins(const Field& plugins, const Field& framework, Job& job);

// Sets `plugins` in a Volcano job's `spec`.
void write_volcano_plugins(const Job& job, Json& spec);

}  // namespace covey
