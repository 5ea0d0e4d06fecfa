#pragma once

// Turns a submission into workflows, and the jobs that are stored with them.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/store/workflow_table.h"
#include "server/auth/tokens.h"
#include "server/queue/submission.h"

namespace covey {

struct LayoutTerms {
  Caller caller;
  Node request;
  Strings after;                              // Ids.
  std::map<std::string, std::string> reused;  // Steps that have succeeded before, with their ids.
  std::string reused_from;
  std::function<std::string()> new_id;
  // How many such jobs their queue can run at once.
  std::function<int(const Applicant&)> room_for;
  std::function<void(const Submission&)> on_named;  // Once it has its id. May be empty.
};

// What the jobs of a root are made from.
struct Recipe {
  Caller caller;
  Node request;
};
Recipe recipe_from_json(const Json& json);
LatePart part_from_json(const Json& json);

// Holds the submission's jobs, takes out its samples, and has it write the workflows too. Returns
// their ids, each before those of its steps.
Strings lay_out(Submission& submission, const LayoutTerms& terms);

}  // namespace covey
