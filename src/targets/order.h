#pragma once

// What a server hands to the supervisor that it starts.

#include <map>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/text.h"
#include "core/lifecycle/state.h"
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
};

// The descriptors with which `covey __supervise` starts, beside those of a deputy.
inline constexpr int kOrderFd = 3;
inline constexpr int kSnapshotFd = 6;

// The job's replicas that have limits are in groups with this name and a number, from 0.
std::string control_group_prefix(const std::string& job);

// `covey __supervise`: becomes the job's user, fetches its code and supervises it.
int carry_out_order();

void to_json(Json& json, const SubmissionContext& value);
void from_json(const Json& json, SubmissionContext& value);
void to_json(Json& json, const LaunchOrder& value);

}  // namespace covey
