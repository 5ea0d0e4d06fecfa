#pragma once

// Reads and checks what a user submits, here where errors can point into their own file, and sends
// it to the server with a snapshot of its code.

#include <optional>
#include <set>
#include <string>

#include "base/json.h"
#include "cli/job_input.h"
#include "cli/jobs.h"
#include "job/formats/sweep.h"
#include "system/archives/inventory.h"

namespace covey {

struct SubmitOptions {
  std::optional<std::string> queue;
  std::optional<int> priority;
  Strings labels;
  Strings after;
  Sweep sweep;
  std::optional<std::string> template_name;
  bool in_place = false;
  bool is_once = false;  // Now, even if it has a schedule.
  std::string carry_on;
};

// This process's variables, as a submission has them.
Json environment_json();

// Uploads `root`, and puts what belongs to it into the request. Throws Error.
void send_snapshot(ServerClient& server, int64_t limit, const std::string& root,
                   const Strings& left_out, Json& request,
                   const std::function<void(const Inventory&)>& check = {});

class Submitter {
 public:
  Submitter(Jobs& jobs, const JobInput& input, SubmitOptions options)
      : jobs_(jobs), input_(input), options_(std::move(options)) {}

  // The server's answer, or null once errors have been printed. Throws Error.
  Json submit() &&;

 private:
  void use_template();
  bool read_jobs();
  void read_sweep(Job first, const JobReader& read);
  void read_pipeline(Job pipeline);
  std::string resolve_awaited(const std::string& reference);
  void resolve_after(const Job& job);
  bool take(Job job);
  bool take_patched(Job job);
  bool adapt(Job& job);
  void aim(const Job& job);
  void take_secrets(const Job& job);
  void meet_server(const Job& job);
  void note_output(const Job& job);
  void move_into_snapshot(Job& job);
  void check_snapshot(const Inventory& inventory) const;
  void check_optuna(const Job& job);
  const Json& server();

  Jobs& jobs_;
  const JobInput& input_;
  SubmitOptions options_;

  Json server_;
  Json request_;
  Diagnostics found_;  // About the job at hand.
  int taken_ = 0;
  bool is_pipeline_ = false;
  std::string target_;
  Strings specs_;
  std::string workdir_;          // Of the first job, or of the pipeline.
  bool wants_snapshot_ = false;  // The job at hand.
  bool has_snapshot_ = false;
  std::set<std::string> left_out_;
  std::set<std::string> inner_directories_;  // From the snapshot's root.
  std::set<std::string> outputs_;
  std::string shared_output_;
};

}  // namespace covey
