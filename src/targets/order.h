#pragma once

// What a supervisor that is no fork of `covey run` is handed: by a server, or as a replacement.

#include <map>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/text.h"
#include "core/lifecycle/state.h"
#include "runtime/job_dir.h"
#include "runtime/store/record.h"
#include "runtime/store/revival.h"
#include "system/os/control_group.h"

namespace covey {

// What the jobs of one submission share. The job table stores it.
struct SubmissionContext {
  std::string unix_user;  // Empty: the server's own.
  Strings environment;
  std::map<std::string, std::string> secret_files;
  std::string snapshot;
  Strings left_out;            // Of the snapshot, by ignore rules.
  bool runs_in_place = false;  // Relative workdirs start at the record's directory.
  std::map<std::string, std::string> volumes;
  bool container = false;
  bool mounts_workdir = false;
  bool hides_gpus = false;
  bool sees_all_gpus = false;  // If it asks for none, as under `covey run`.
  std::optional<std::string> entry_point;
  std::string origin;  // As in a JobRecord.
};

struct LaunchOrder {
  std::string directory;
  JobRecord record;
  State state;
  std::string spec;  // In Covey's format, with its secrets.
  SubmissionContext context;
  std::optional<Strings> gpus;
  GroupParents control_groups;
  bool is_takeover = false;  // The journal then counts, and not `state`.
};

// Unlike JSON, this keeps a variable that is not UTF-8.
std::string encode_launch_order(const LaunchOrder& order);

// Beside those of store/revival.h.
inline constexpr int kSnapshotFd = 6;

// The job's replicas that have limits are in groups with this name and a number, from 0.
std::string control_group_prefix(const std::string& job);

// `covey __supervise`: becomes the job's user, fetches its code and supervises it.
int carry_out_order();
// `covey __deputy DIRECTORY`.
int revive_as_deputy(const JobDir& dir);

void to_json(Json& json, const SubmissionContext& value);
void from_json(const Json& json, SubmissionContext& value);

}  // namespace covey
