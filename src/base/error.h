#pragma once

#include <stdexcept>
#include <string>

namespace covey {

// Covey's exit codes. 128+N, for a signal, comes on top.
inline constexpr int kExitSuccess = 0;
inline constexpr int kExitJobFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitUnavailable = 3;
inline constexpr int kExitFault = 70;
inline constexpr int kExitWaitTimedOut = 124;

// Something that the user can mend. The text says what is wrong and what to do.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int exit_code = kExitBadInput)
      : std::runtime_error(message), exit_code_(exit_code) {}

  int exit_code() const { return exit_code_; }

 private:
  int exit_code_;
};

}  // namespace covey
