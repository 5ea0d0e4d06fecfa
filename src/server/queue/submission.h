#pragma once

// A request to submit, once it has been read and checked.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "job/frameworks/gang.h"
#include "runtime/store/job_table.h"
#include "server/queue/demand.h"

namespace covey {

struct Applicant {
  JobRecord record;  // Without its time, and without its output if that is Covey's.
  Demand demand;
  JobDocuments documents;
};

// From which a trial, or a step that refers to others, is read when its time has come.
struct LatePart {
  std::string document;  // In Covey's format. Empty if there is nothing to read again.
  std::string patch;
  bool sees_this_machine = false;  // Any of its paths.
  bool shares_files = false;       // With other jobs of its target.
  std::string output_folder;       // Its own part of an `output` that jobs share, like "/{id}".
};

struct StepDraft {
  std::string name;
  Strings after;
  std::optional<Sweep> sweep;
  LatePart part;
};

struct Submission {
  // For a pipeline, one for each step. A search whose trials are made later has a sample of them.
  std::vector<Applicant> jobs;
  bool is_sweep = false;
  int parallel = 0;
  std::string context = "{}";
  std::string snapshot;
  std::vector<Diagnostic> warnings;
  std::string key;  // For idempotency. May be empty.
  std::string digest;
  std::optional<Gang> first_gang;  // If it was asked for.

  std::string name;
  std::vector<StepDraft> steps;  // Each comes after those that it waits for.
  Params params;                 // A pipeline's.
  std::optional<Sweep> search;   // A sweep that needs a controller.
  LatePart trials;
  std::optional<int> seed;  // For searches that state none.
  Strings after;
  std::optional<Schedule> schedule;
  bool has_secret_spec = false;

  bool is_workflow() const { return !steps.empty() || search || !after.empty() || schedule; }

  // For the dispatcher. Ids that are empty are for it to choose.
  std::string owner;
  std::string id;  // For the receipt.
  std::string group;
  bool is_accepted = false;  // As part of an earlier submission, so a closed queue takes it.
  std::function<void(Database&)> also_write;  // In the same transaction.
};

}  // namespace covey
