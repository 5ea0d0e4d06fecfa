#pragma once

// One process of an actor, as its worker sees it.

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>

#include "base/json.h"
#include "pool/fork_server.h"
#include "pool/peer.h"
#include "runtime/agent/masker.h"

namespace covey::pool {

struct RunSurroundings {
  EventLoop& loop;
  ForkServer& fork_server;
  std::optional<std::string> listening_host;  // Absent: no TCP.
  std::string advertised_host;                // Empty: the one by which a caller reaches the head.
  Duration silence;
};

class Run {
 public:
  // Returns false to hear no more until resume_output().
  using OnOutput = std::function<bool(const Json& note, std::string_view text)>;

  // The listeners are made here, so that callers can connect while the process is still being
  // forked. Throws Error.
  Run(const RunSurroundings& around, Json order, OnOutput on_output, Peer::OnMessage on_request);

  const Json& order() const { return order_; }
  const Json& place() const { return place_; }
  Peer& peer() { return *peer_; }
  bool is_stopping() const { return is_stopping_; }

  void set_pid(pid_t pid) { pid_ = pid; }
  void stop();
  // False if it has no limit.
  bool check_memory();
  void resume_output();

  // Passes on the last of its output, and returns the note that says why it ended.
  Json finish(const Json& report);

 private:
  struct Outlet {
    const char* name;
    Masker masker;
    std::optional<FdWatch> watch;
    bool is_paused = false;
  };

  void send_signal(int signal);
  void await_output(Outlet& outlet);
  bool read_output(Outlet& outlet);
  bool pass_on(const Outlet& outlet, std::string_view text);

  ForkServer& fork_server_;
  Json order_;
  Json place_;
  OnOutput on_output_;
  std::optional<Peer> peer_;
  std::array<Outlet, 2> outlets_;
  Countdown grace_;
  Instant last_memory_check_;
  pid_t pid_ = 0;
  bool is_stopping_ = false;
  std::string verdict_;
};

}  // namespace covey::pool
