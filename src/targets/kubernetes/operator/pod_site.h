#pragma once

#include <memory>

#include "job/frameworks/site.h"

namespace covey {

struct Blueprint;

inline constexpr const char* kPluginFiles = "/etc/covey";

// The host names and ports that the kind's own controller would give the job's pods.
std::unique_ptr<Site> make_pod_site(const Blueprint& blueprint);

}  // namespace covey
