#pragma once

// A pod's labels and annotations: those that its template states, and those that the controller of
// the job's own system would add.

#include <map>
#include <string>
#include <string_view>

#include "job/spec/job.h"

namespace covey {

inline constexpr const char* kCompletionIndexMark = "batch.kubernetes.io/job-completion-index";

// The value of `metadata.labels['KEY']` or `metadata.annotations['KEY']`. One that is not known
// before the job starts is a `$(NAME)`.
std::string mark_at(const Job& job, const Role& role, std::string_view field_path);

// The marks that the pod reads through the downward API, and its template does not state.
// `section` is "labels" or "annotations".
std::map<std::string, std::string> added_marks(const Job& job, const Role& role,
                                               std::string_view section);

// Replaces the `$(NAME)` that stands for one of those: as the whole text, or as a quoted value in
// the lines of a file that lists them all.
std::string fill_in_marks(std::string_view text, std::string_view job_id, int replica);

// Every `fieldPath` in a pod template.
std::vector<const Node*> field_paths_in(const Node& pod);

}  // namespace covey
