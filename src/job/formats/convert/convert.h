#pragma once

// Writes a job in any format, and finds out what that format cannot say.

#include <cstdint>

#include "base/enum_names.h"
#include "base/json_fwd.h"
#include "job/spec/job.h"

namespace covey {

enum class Format : uint8_t { kCovey, kKubeflow, kVolcano, kSubmarine };
constexpr auto names_of(Format) { return enum_names("covey", "kubeflow", "volcano", "submarine"); }

// Returns an array of documents, the job last. `notes` gets a sentence for each thing that had to
// change or was left out. `job` must be valid. Throws Error if the format cannot hold it at all.
Json convert(const Job& job, Format target, Strings& notes);

}  // namespace covey
