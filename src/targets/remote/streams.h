#pragma once

#include <functional>
#include <memory>

#include "base/time.h"
#include "system/os/fd.h"

namespace covey {

// Any number of streams over one session, each behind a plain socket.
//
// A stream that is not read holds up the others, so each needs a thread of its own. Both ends keep
// the session busy, and all streams are closed when it has been silent for `patience`.
class Streams {
 public:
  // `serve` is called on a new thread for each stream that the other end opens. It may be empty.
  Streams(Fd input, Fd output, Duration patience, std::function<void(Fd)> serve = {});
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  // Any thread may call. Once the session has ended, the socket is closed.
  Fd open() const;
  void close() const;
  void await_end() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace covey
