#pragma once

// An agent's command socket lets the job's own processes start something in its replica: that is
// how mpirun reaches a worker without sshd. Only the job's user may enter.

#include <sys/types.h>

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "runtime/protocol/agent_messages.h"
#include "runtime/protocol/channel.h"
#include "system/os/process.h"

namespace covey {

class CommandSocket {
 public:
  // Starts the process that was asked for, or throws Error.
  using Opener = std::function<pid_t(const CommandRequest&, const std::vector<Fd>&)>;

  CommandSocket(EventLoop& loop, const std::string& address, Opener opener);

  // Answers whoever asked for this process.
  void process_ended(const Reaped& process);

 private:
  struct Visitor {
    std::unique_ptr<FdWatch> arriving;
    std::unique_ptr<Channel> channel;
    std::vector<Fd> descriptors;
    pid_t process = 0;
  };
  using Visitors = std::list<Visitor>;

  void await_visitor();
  void admit(Visitors::iterator visitor);
  void serve(Visitor& visitor, const Json& header);

  EventLoop& loop_;
  FdWatch listener_;
  Opener opener_;
  Visitors visitors_;
};

// Asks the agent behind `address`, waiting a while for it to appear, and returns the exit code of
// the process. Throws Error.
int knock(const std::string& address, const CommandRequest& request,
          const std::vector<int>& descriptors);

}  // namespace covey
