#pragma once

// The targets that Covey has. A new one is a folder beside this file, and a line in registry.cc.

#include "job/spec/field.h"
#include "targets/driver.h"

namespace covey {

// The first is for jobs that name none.
const std::vector<const Driver*>& all_drivers();
Strings driver_names();
// "a, b or c". With `only_rendering`, of those for `covey convert --to`.
std::string driver_names_in_words(bool only_rendering = false);

// An empty name is the default's. Null if there is none.
const Driver* find_driver(std::string_view name);
// Throws Error.
const Driver& driver_named(std::string_view name);
// For one that was stored, and that this release may not have.
Capabilities capabilities_of(std::string_view name);

// Reads a target's name, and reports one that does not exist.
std::optional<std::string> read_driver_name(const Field& field);
// For a file: reports a target that does not exist, and what is wrong with its options.
void check_target(const Job& job, Diagnostics& diagnostics);
// The same, with all other checks that do not depend on the machine. For a pipeline it checks each
// step, and the gang is empty.
Gang check_job_and_target(Job job, Diagnostics& diagnostics);

// Null if its target does not exist, and of no use if `diagnostics` then has errors.
std::unique_ptr<PreparedJob> prepare_job(JobRequest request, Diagnostics& diagnostics);

// Asks each driver. Throws Error.
void clear_leftovers(const JobDir& dir, LeftOutput output);
// Before a job is given the results of `earlier`.
void fetch_results_of(const std::vector<EarlierJob>& earlier, const JobDir& dir);

}  // namespace covey
