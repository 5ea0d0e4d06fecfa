#pragma once

// What an agent can say of one of its processes, from its output and its probes.

#include "core/diagnosis/stacks.h"
#include "runtime/agent/child.h"
#include "runtime/agent/probes.h"

namespace covey {

class ProcessEvidence {
 public:
  ProcessEvidence(const Child& child, std::vector<const Probe*> probes, const Strings& secrets)
      : child_(child), probes_(std::move(probes)), secrets_(secrets) {}

  // Completes a failure that has the process's exit status.
  Failure explain(Failure failure) const;

  // For one that still runs: the failure that it, or a rank under it, is exiting for.
  std::optional<Failure> pending_failure() const;
  // When its own script ended with none.
  std::optional<Instant> left_at() const;

  std::vector<StackSample> samples(const std::string& hidden_directory) const;

  // Completes a failure with how that one's script ended.
  Failure with_failure_of(const Probe& probe, Failure failure) const;

 private:
  // A launcher's word about a rank that has spoken for itself.
  bool is_hearsay(const Probe& teller, const Failure& failure) const;
  std::optional<int> inner_rank_of(const Probe& probe) const;
  std::string masked(std::string_view text) const;

  const Child& child_;
  std::vector<const Probe*> probes_;
  const Strings& secrets_;
};

// When anything in the directory was last changed. Only so many files are looked at, and not those
// of a store of Covey's or under a hidden name.
std::optional<Instant> last_change_in(const std::string& directory);

}  // namespace covey
