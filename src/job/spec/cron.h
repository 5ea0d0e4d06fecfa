#pragma once

// The times that a cron line names, in a time zone.

#include <memory>
#include <optional>
#include <string>

#include "base/time.h"

namespace covey {

class Cron {
 public:
  // An empty zone is this machine's. Throws Error, with a message for the user.
  Cron(const std::string& line, const std::string& time_zone);

  // The first time that is later than `after`. Absent if there is none.
  std::optional<Instant> next(Instant after) const;

  // The last of the times that follow `after`, up to and including `until`.
  std::optional<Instant> latest(Instant after, Instant until) const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};

// Throws Error if there is no such zone.
void check_time_zone(const std::string& name);

// RFC 3339 to the second, with the zone's offset. Throws Error if there is no such zone.
std::string format_in_zone(Instant instant, const std::string& time_zone);

}  // namespace covey
