#pragma once

// The jobs that commands act on: those of $COVEY_SERVER if it is set, or else those in this user's
// store. Both speak in the JSON of `status`. Failures throw Error.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "cli/client/server_client.h"
#include "runtime/logs/log_printer.h"
#include "runtime/logs/log_reader.h"
#include "runtime/logs/measurements.h"
#include "runtime/store/job_query.h"
#include "runtime/store/workflow_table.h"
#include "targets/file_export.h"

namespace covey {

struct LogShowing {
  LogFilter filter;
  std::optional<int> tail;
  bool follow = false;
  LogPrinter::Options options;
  LogPrinter::Writer writer;
};

class Jobs {
 public:
  virtual ~Jobs() = default;

  // A group, which is a pipeline or a sweep, can be resolved, shown, awaited, cancelled and
  // removed.
  virtual std::string resolve(const std::string& reference) = 0;
  virtual Json status(const std::string& id) = 0;
  // A sweep's status, with its trials in the order of this goal.
  virtual Json ranking(const std::string& id, const Goal& by) = 0;
  virtual Json why(const std::string& id) = 0;
  virtual Json stacks(const std::string& id) = 0;
  // To standard output.
  virtual void export_metrics(const std::string& id, MetricFormat form) = 0;
  virtual Json scale(const std::string& id, const std::string& role, int replicas) = 0;
  // Newest first, until `visit` returns false.
  virtual void list(const JobQuery& query, int expected,
                    const std::function<bool(const Json&)>& visit) = 0;
  virtual void show_logs(const std::string& id, const LogShowing& showing) = 0;

  // Returns the job once it has ended, or as it is at `deadline`.
  virtual Json await_end(const std::string& id, std::optional<Instant> deadline) = 0;
  // Throws Error if a signal is known to have stopped it.
  virtual void insist_on_supervisor(const std::string& /*id*/) {}
  virtual void begin_cancel(const std::string& id, bool force) = 0;
  // Into an empty directory. Returns remarks, and throws NoSuchPath if there is nothing of the
  // kind.
  virtual Strings fetch_files(const std::string& id, const FileRequest& request,
                              const std::string& directory) = 0;
  // Returns a remark, which may be empty.
  virtual std::string remove(const std::string& id, bool force, bool with_output) = 0;

  // A private one is started if need be.
  virtual ServerClient& server() = 0;

  // All of them first, so that one mistyped name changes nothing.
  Strings resolve_each(const Strings& references);
  // A group stands for its jobs, newest first, so that stopping one does not start the next.
  // `unless` is the key of a pipeline's step that leaves it out.
  Strings jobs_in(const Strings& ids, const char* unless = "reused");
};

std::unique_ptr<Jobs> open_jobs();
std::unique_ptr<Jobs> open_local_jobs();
std::unique_ptr<Jobs> open_remote_jobs(ServerClient client);

Phase phase_of(const Json& job);

}  // namespace covey
