#pragma once

// What actors have printed, in a file each on the head's machine.

#include <optional>
#include <string>
#include <string_view>

namespace covey::pool {

class ActorLogs {
 public:
  // Removes the logs that have not grown for a week.
  explicit ActorLogs(std::string directory);

  // A full disk loses the text, and no more.
  void append(const std::string& actor, std::string_view text) const;

  // The last `lines`, or all if that is 0. Absent if the actor has printed nothing.
  std::optional<std::string> read(const std::string& actor, size_t lines) const;

 private:
  std::string directory_;
};

}  // namespace covey::pool
