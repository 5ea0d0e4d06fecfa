#pragma once

#include <sys/types.h>

#include "system/http/connection.h"
#include "targets/remote/attendant.h"
#include "targets/remote/settings.h"

namespace covey {

// ssh had no key that the host takes, and nobody to ask.
class SignInDenied : public ConnectionError {
 public:
  using ConnectionError::ConnectionError;
};

// One sign-in to a host, with `covey __host` at the far end; far_host.h has what that answers.
//
// Every error names the host. It is a ConnectionError if ssh has ended, and an Error otherwise.
class Session {
 public:
  // Sends the program, unless the host has it.
  Session(std::string host, const SshSettings& settings, Attendant& attendant);

  const std::string& host() const { return host_; }
  int fd() const { return socket_.get(); }
  std::array<int, 2> descriptors() const { return {fd(), errors_.get()}; }

  Json ask(const Json& request, std::string_view payload = {});
  // For a request that has no answer.
  void tell(const Json& request, std::string_view payload = {});

  // Ends it, also for other processes that have the descriptor. With `waits`, the far end gets a
  // moment to take back what it has begun.
  void close(bool waits = false);

  // What ssh and the far end have printed last, or else `otherwise`.
  std::string complaint(const std::string& otherwise) const;

 private:
  void sign_in(const SshSettings& settings, Attendant& attendant);
  std::string await_word(Duration patience, const SshSettings& settings);
  void upload_program(Attendant& attendant);
  [[noreturn]] void fail(const std::string& otherwise) const;

  std::string host_;
  Fd socket_;
  Fd errors_;
  pid_t ssh_ = 0;
};

// For the far end, which starts a line with this when it is ready, and adds its release.
inline constexpr std::string_view kReadyMark = "covey-says ready ";

}  // namespace covey
