#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/agent/last_lines.h"
#include "runtime/agent/masker.h"
#include "runtime/agent/uplink.h"
#include "runtime/protocol/agent_messages.h"
#include "system/os/event_loop.h"
#include "system/os/process.h"

namespace covey {

// One of a replica's processes, and its output on the way to the supervisor.
class Child {
 public:
  Child(EventLoop& loop, Uplink& supervisor, ProcessOrder order, const Strings& secrets,
        const Strings& metric_patterns = {});

  // `extra` comes beneath the order's own variables.
  Program program(const Strings& extra = {}) const;

  // May start the program in another way than spawn(), or return 0. It is given a descriptor to
  // keep.
  using Forker = std::function<pid_t(const Program&, Fd& kept)>;
  // Throws Error.
  void start(Program program, int third_descriptor = -1, const Forker& forker = {});

  // How to run a shell command in this process's setting.
  Program shell_program(const std::string& script) const;

  void mark_ended();

  // Reading pauses while the supervisor is behind. This takes it up again.
  void resume_reading();
  // Sends what is in the pipes now. With `close`, also ends the streams.
  void drain(bool close);

  const ProcessOrder& order() const { return order_; }
  pid_t pid() const { return pid_; }
  bool running() const { return pid_ > 0 && !ended_; }
  Strings last_lines() const { return last_lines_.lines(); }
  const std::string& last_output() const { return last_lines_.text(); }

 private:
  struct Tap {
    Masker masker;
    std::unique_ptr<FdWatch> pipe;
    bool paused = false;
    bool used = false;
  };

  Program program_for(Strings argv, const Strings& extra) const;
  void await_output(Stream stream);
  bool read_once(Stream stream);
  void forward(Stream stream, std::string_view text);
  void close_stream(Stream stream);
  Tap& tap(Stream stream) { return taps_.at(static_cast<size_t>(stream)); }

  EventLoop& loop_;
  Uplink& supervisor_;
  ProcessOrder order_;
  std::array<Tap, 2> taps_;
  LastLines last_lines_;
  Fd lifeline_;
  pid_t pid_ = 0;
  bool ended_ = false;
};

}  // namespace covey
