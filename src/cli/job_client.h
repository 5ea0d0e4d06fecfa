#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/logs/log_printer.h"
#include "runtime/logs/log_reader.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/protocol/frame.h"
#include "runtime/store/store.h"

namespace covey {

// A command's link to a job of `covey run`: its supervisor while there is one to be reached, and
// its files.
class JobClient {
 public:
  JobClient(Store& store, std::string id);
  // With a connection that is already open.
  JobClient(Store& store, std::string id, Fd supervisor);

  // Throws Error if the job is running but out of reach. Does nothing if it has ended.
  void cancel(const CancelRequested& request);

  struct Logs {
    LogReader& reader;
    LogPrinter& printer;
    std::function<bool()> wanted;  // Once false, the rest is not read.
  };

  // Kills the job, also if its supervisor does not answer. Throws Error if even that takes too
  // long.
  void kill(const std::string& reason);

  // Returns the job once it has ended, or as it is at `deadline`.
  JobView await_end(std::optional<Instant> deadline, const Logs* logs = nullptr);

  // `replace` returns a connection to the successor of one that has died, if there is one.
  void replace_supervisors_with(std::function<Fd()> replace) { replace_ = std::move(replace); }
  // It keeps its number from one supervisor to the next.
  int connection() const { return supervisor_.get(); }

 private:
  void send(const ControlRequest& request) const;
  std::optional<State> listen(std::optional<Instant> deadline, const Logs* logs);

  bool await_news(std::optional<Instant> deadline);
  bool reconnect();

  Store& store_;
  std::string id_;
  Fd supervisor_;
  FrameReader frames_;
  std::function<Fd()> replace_;
  std::optional<CancelRequested> cancel_;
  bool has_warned_ = false;
};

// Shows what the reader has, up to now.
void show_logs(const JobClient::Logs& logs);

}  // namespace covey
