#pragma once

#include <deque>
#include "core/lifecycle/lifecycle.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/supervisor/stall_watch.h"
#include "runtime/supervisor/target.h"

namespace covey {

// Where a Supervisor keeps what happens, and whom it tells.
class JobRecorder {
 public:
  virtual ~JobRecorder() = default;

  // `ends_job`: nobody may read it before the job has been wound up.
  virtual void record(const Event& event, Instant at, bool ends_job) = 0;
  virtual void store(const Output& source, std::string_view bytes) = 0;
  virtual uint64_t stored_earlier(const Output& source) = 0;
  // Its phase, attempt or size has changed, or a client has asked.
  virtual void on_progress() = 0;
  // It has ended or is parked, and the supervisor does nothing more.
  virtual void on_over() = 0;
};

// Joins a job's lifecycle to its target, with no I/O of its own.
//
// Each event is recorded before its effects are carried out, and one at a time. So a supervisor may
// die at any point: its successor replays the record, and adopts whatever runs.
class Supervisor final : public TargetListener {
 public:
  Supervisor(Clock& clock, Lifecycle lifecycle, JobRecorder& recorder);

  // Admits the job or, if it is running, adopts it.
  void begin(std::unique_ptr<Target> target);
  // In place of begin().
  void refuse(const std::string& problem);
  void serve(const ControlRequest& request);
  void take_signal(int signal);
  void remark(const std::string& text);
  void drop_target();

  const Lifecycle& lifecycle() const { return lifecycle_; }
  bool is_over() const { return is_over_; }

  void on_event(Event event) override;
  void on_output(const Output& source, std::string_view bytes) override;
  void on_findings(const Findings& findings) override;
  void on_agent_found(const ReplicaRun& run) override;
  int generation() const override { return lifecycle_.state().takeovers; }
  uint64_t stored_earlier(const Output& source) override {
    return recorder_.stored_earlier(source);
  }

 private:
  void work_off_events();
  void carry_out(const Effect& effect);
  void arm_timer();

  Clock& clock_;
  Lifecycle lifecycle_;
  JobRecorder& recorder_;
  Countdown countdown_{clock_};
  std::optional<Countdown> slow_stop_;
  std::optional<Instant> armed_for_;
  std::deque<Event> events_;
  std::unique_ptr<Target> target_;
  std::optional<StallWatch> stall_watch_;
  std::vector<ControlRequest> early_requests_;
  bool is_over_;
};

}  // namespace covey
