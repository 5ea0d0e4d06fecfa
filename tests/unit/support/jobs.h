#pragma once

// Jobs from text, in any format that Covey reads.

#include <string>

#include "job/frameworks/gang.h"
#include "job/spec/params.h"

namespace covey::testing {

// The job as read from /project/job.yaml, named `j` by default. Throws if it has errors.
Job job_from(const std::string& text, const Params& set = {});

// The same, validated and with its framework's defaults.
Gang gang_from(const std::string& text);

// All that `covey check` would say of the text, summarised.
std::string problems_in(const std::string& text, const Params& set = {});

// A line for each: "LINE:COLUMN FIELD: MESSAGE (HINT)", with "warning " in front of a warning.
std::string summary(const Diagnostics& diagnostics);

}  // namespace covey::testing

#define EXPECT_CONTAINS(text, part) EXPECT_PRED2(::covey::contains, text, part)
