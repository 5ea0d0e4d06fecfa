#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <vector>

#include "runtime/protocol/channel.h"
#include "runtime/store/store.h"
#include "server/queue/dispatcher.h"
#include "system/os/control_group.h"

namespace covey {

// Starts supervisors and listens to them until they have gone. They do not depend on it: it is one
// more client on a job's control socket, whether it started the job or adopted it. One that dies is
// replaced, unless the machine has been restarted since.
class Launcher {
 public:
  // `wake` becomes readable when the dispatcher has work.
  Launcher(EventLoop& loop, Dispatcher& dispatcher, const Store& store,
           const ServerSettings& settings, const Snapshots& snapshots, GroupParents control_groups,
           Fd wake);

 private:
  struct Link {
    JobRecord record;
    pid_t pid = 0;  // 0 if it was adopted.
    Ending ending;
    std::unique_ptr<Channel> channel;
    std::vector<Event> unsent;
    std::optional<Instant> cleanup_deadline;
    Instant revived;
    int silent_revivals = 0;  // Since a supervisor was last heard.
    bool is_of_this_boot = true;
    bool is_to_be_killed = false;
  };

  void await_wake();
  void run_round();
  void start(const Assignment& assignment, Link& link);
  void make_job_directories(const JobRecord& record) const;
  void listen_to(Ticket ticket, Link& link, Fd connection);
  void revive(Ticket ticket, Link& link);
  bool reconnect_or_settle(Ticket ticket, Link& link);
  static void flush(Link& link);

  EventLoop& loop_;
  Dispatcher& dispatcher_;
  const Store& store_;
  const ServerSettings& settings_;
  const Snapshots& snapshots_;
  GroupParents control_groups_;
  FdWatch wake_;
  Countdown timer_;
  Instant last_round_;
  std::map<Ticket, Link> links_;
  std::vector<pid_t> unreaped_;
};

}  // namespace covey
