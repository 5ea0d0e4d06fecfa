#pragma once

// From a job as it was read to one that this machine can start. `covey run` and a server's
// supervisors take the same steps.

#include <string>

#include <set>
#include "job/frameworks/site.h"
#include "runtime/job_dir.h"
#include "runtime/store/record.h"
#include "targets/host/machine.h"

namespace covey {

// A job for machines that see this one's files.
struct HostJob {
  Gang gang;
  MachineShare share;
  std::string id;
  std::string output;
  RunOptions options;
  std::string checkout;  // Where the job's `code` is.
};

// Those of all replicas, if the job has a pattern for them.
std::set<std::string> stated_hostnames(const Job& job);

// Every check that depends neither on the machine nor on the target.
Gang check_job(Job job, Diagnostics& diagnostics);

// Throws Error with all of them on one line, where there is no file to point into.
void throw_if_errors(const Diagnostics& diagnostics);

// The job in Covey's format and without secrets, as JSON.
std::string stored_form_of(Job job);

// Makes the job's workdirs start in the checkout of its `code`.
void start_in_checkout(Job& job, const std::string& checkout);

// All of a record that follows from the job alone.
JobRecord record_of(const Gang& gang);

// Whether a parameter holds a git URL's credentials. Then so may the command line that set it.
bool has_secret_params(const Job& job);

// Gives the roles that have no command the one from --command.
void fill_in_entry_point(Gang& gang, const std::string& entry_point, Diagnostics& diagnostics);

// Checks the job. Its output is left to the caller.
HostJob check_host_job(Job job, std::string id, const JobDir& dir, RunOptions options,
                       Diagnostics& diagnostics);

// The same, and surveys this machine for it.
HostJob survey_host_job(Job job, std::string id, const JobDir& dir, RunOptions options,
                        Severity obstacles, Diagnostics& diagnostics);

}  // namespace covey
