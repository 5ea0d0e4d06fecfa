#pragma once

#include <vector>

#include "system/os/fd.h"

namespace covey {

// One of those that PortReservations chooses from.
int random_port();

// TCP ports that stay a job's own for as long as this object lives.
//
// Holding a port by binding it would stop the job from binding it. So ports come from outside the
// range that the kernel hands to outgoing connections, and Covey's runs keep out of each other's
// way by holding an abstract socket named after the port, which the kernel frees if they die.
class PortReservations {
 public:
  // Both throw Error.
  int reserve_any();
  void reserve(int port);

  bool reserve_if_free(int port) { return port <= 65535 && try_reserve(port, true); }

 private:
  bool try_reserve(int port, bool tolerate_time_wait);

  std::vector<Fd> claims_;
  int first_ephemeral_ = 0;
  int last_ephemeral_ = 0;
};

}  // namespace covey
