#pragma once

#include <string>
#include <vector>

#include "job/formats/batch/batch_job.h"
#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// What a JobSet says about its replicated jobs together: their order, their shared claims, and
// what their success and failure mean. A replicated job may be several roles.
class JobSetPolicies {
 public:
  // In a runtime of Kubeflow Trainer, what Covey cannot follow only warns.
  enum class Use : uint8_t { kByItself, kInRuntime };
  JobSetPolicies(Fields& job_set, Use use);

  JobFailureAnswer on_failure_of(const std::string& replicated_job) const;

  // In the order of `replicatedJobs`.
  void add(const Field& replicated_job, Strings roles);
  void apply_to(Job& job) const;
  // The only Job's `activeDeadlineSeconds` is the timeout. A restart would give the Job that time
  // anew, and a timeout is over all attempts, so it grows with their number.
  void read_deadline(const Field& deadline, bool is_only_job, Job& job) const;

 private:
  struct Member {
    std::string name;
    Field field;
    Strings roles;
  };
  struct FailureRule {
    Strings targets;
    Strings reasons;
    std::optional<Rule> answer;
  };

  void refuse(const Field& field, std::string message, std::string hint = {}) const;
  void read_failure_rule(const Field& item);
  Strings read_targets(const Field& list) const;
  void wait_for(const Member& other, bool until_complete, const Member& member, Job& job) const;
  void read_order(Job& job) const;
  void read_success(Job& job) const;
  void read_claims(Job& job) const;

  Field spec_;
  Use use_;
  Strings names_;
  int max_restarts_ = 0;
  std::vector<FailureRule> failure_rules_;
  std::vector<Member> members_;
};

}  // namespace covey
