#pragma once

#include "targets/nodes/node_dir.h"
#include "targets/nodes/node_site.h"
#include "targets/remote/far_deputy.h"
#include "targets/remote/roster.h"
#include "targets/remote/shipment.h"

namespace covey {

// A job for hosts that ssh reaches, and that do not see this machine's files. A target adds how it
// is launched there.
//
// `covey run` signs in and sends the code in verify(), where it has the terminal. A host takes all
// that back if the session ends before the job has started.
class FarJob : public PreparedJob {
 public:
  const Gang& gang() const override { return job_.host.gang; }
  std::string output() const override { return output_; }
  Strings remarks() const override;
  std::vector<int> descriptors() const override;
  void release_descriptors() override { hosts_.clear(); }
  void carry(Supervision supervision) override;
  bool needs_this_machine() const override { return !is_handed_over(request_.dir); }

 protected:
  FarJob(JobRequest request, Diagnostics& diagnostics);

  // With `ssh`, `command` and `is_deputy`.
  virtual FarNote first_note() const = 0;
  virtual FarHooks hooks() = 0;

  std::unique_ptr<Site> preview_on(NodeLayout layout, const std::string& interface);
  // Null until the code is here, which for git's is after verify().
  const Shipment* shipment();
  // To those that have opened a directory of their own. It does nothing the second time.
  void send_code(const std::vector<Session*>& sessions, Attendant& attendant);
  // For hosts that all have the job's directory at that path.
  Json order_for(const NodeDir& there) const;

  JobRequest request_;
  std::string name_;  // Of that directory.
  Roster hosts_;
  Strings remarks_;
  bool has_sent_code_ = false;

 private:
  bool is_code_in_store() const;
  std::string root() const;
  Job job_in(const NodeDir& there) const;

  NodeJob job_;
  std::string output_;
  Secrets secrets_;
  std::optional<Shipment> shipment_;
  Strings ignored_;
  bool is_carried_ = false;
};

}  // namespace covey
