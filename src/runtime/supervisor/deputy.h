#pragma once

// Stands in on this machine for a job that is supervised elsewhere. It holds the job's journal,
// keeps its logs and answers its clients, so commands treat the job like any other. The job does
// not depend on it, and a deputy that is killed is replaced by the next command that reads the job.

#include <functional>
#include <string>

#include "runtime/supervisor/clients.h"
#include "runtime/supervisor/log_keeper.h"
#include "runtime/supervisor/supervision.h"

namespace covey {

class Deputy {
 public:
  // Takes the directory, lifecycle, journal and listener.
  explicit Deputy(Supervision supervision);

  EventLoop& loop() { return loop_; }
  const JobDir& dir() const { return dir_; }
  const State& state() const { return lifecycle_.state(); }
  const Charter& charter() const { return lifecycle_.charter(); }
  // What `event` would lead to.
  State state_after(const Event& event) const;
  Instant last_event() const { return last_event_; }

  // `forward` gets cancellations, suspensions and signals. Returns after leave().
  void run(std::function<void(const ControlRequest&)> forward);

  // An event of this machine's, and one that the supervisor has applied. The job's end is recorded
  // only by leave(), so that whoever sees it finds the logs whole and the cluster clean.
  void apply(const Event& event);
  void replay(const Event& event, Instant at);
  // The state that a supervisor has reached, whatever was mirrored of the way there.
  void adopt(State state);

  // It has caught up, or found that it cannot for now.
  void mark_current();

  void store(const Output& source, std::string_view bytes, Instant at);
  void store_gap(const LogGap& gap) { logs_.store_gap(gap); }
  void remark(const std::string& text);

  // Ends the job here, if nothing else has, and stops run().
  void leave();

 private:
  std::vector<Effect> record(const Event& event, Instant at);
  void serve(const ControlRequest& request);

  JobDir dir_;
  EventLoop loop_;
  Journal journal_;
  Lifecycle lifecycle_;
  Clients clients_;
  LogKeeper logs_;
  std::function<void(const ControlRequest&)> forward_;
  Instant last_event_;
  bool is_current_ = false;
  bool has_left_ = false;
};

// What a cancellation or a suspension comes to where no supervisor carries it out.
Event stop_from_afar(const ControlRequest& request);

}  // namespace covey
