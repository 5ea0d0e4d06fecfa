// A job's output and the results in its working directory, as tar streams.

#include <unistd.h>

#include <csignal>

#include "base/json.h"
#include "runtime/link/wire.h"
#include "server/rest/api.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "targets/file_export.h"

namespace covey {
namespace {

// A process of the job's user reads them: the files may be links, or on a cluster that only that
// user's credentials reach.
template <FileArea kArea>
void get_job_files(ApiCall& call) {
  std::string path;
  call.read_query([&](Fields& fields) {
    path = fields["path"].text().value_or("");
    if (!is_inner_path(path)) fields["path"].expected("a relative path with no `..` in it");
  });
  const JobView job = call.own_job();
  const Fd order = memory_file(
      dump({{"uid", job.record.is_submitted() ? job.record.uid : geteuid()},
            {"environment", call.store.origin_of(job.record).value("environment", Json::object())},
            {"directory", job.dir.path},
            {"output", job.record.output},
            {"area", name_of(kArea)},
            {"path", path}}));
  Pipe stream = make_pipe();
  const Fd report_file = memory_file("");
  const pid_t reader = spawn({.argv = {"covey", "__export"},
                              .workdir = "/",
                              .descriptors = {order.get(), stream.writer.get(), report_file.get()},
                              .executable = "/proc/self/exe"});
  stream.writer.reset();
  try {
    read_pieces(stream.reader.get(), [&](std::string_view bytes) {
      if (call.exchange.status() == 0) call.exchange.begin_stream("application/x-tar");
      if (call.exchange.client_has_left()) throw HttpError(400, "the client has left");
      call.exchange.send(bytes);
    });
  } catch (const Error&) {
    kill(reader, SIGKILL);
    wait_for(reader);
    throw;
  }
  wait_for(reader);
  std::string text;
  read_at(report_file.get(), 0, file_size(report_file.get()), text);
  const Json report = Json::parse(text, nullptr, false);
  if (!report.is_object())
    throw HttpError(503, "the process that reads the job's files was killed");
  if (report.contains("problem"))
    throw HttpError(report["missing"] == true ? 404 : 503, report["problem"].get<std::string>());
  // tar stops at the archive's end, and Covey's own client reads on.
  if (!report["remarks"].empty()) call.exchange.send(dump(report["remarks"]));
  call.exchange.end_stream();
}

}  // namespace

Routes file_routes() {
  return {{"GET", "/api/v1/jobs/{job}/output", get_job_files<FileArea::kOutput>},
          {"GET", "/api/v1/jobs/{job}/workdir", get_job_files<FileArea::kWorkdir>}};
}

}  // namespace covey
