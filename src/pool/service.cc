#include "pool/service.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "pool/head.h"
#include "pool/presence.h"
#include "pool/worker.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/system.h"
#include "targets/host/gpus.h"

namespace covey::pool {
namespace {

Strings gpus_by_name(const Strings& names) {
  Strings gpus = usable_gpus(query_nvml(), join(names, ","));
  if (gpus.size() < names.size()) {
    throw Error(format("--gpu: {} is no GPU of this machine, or is there twice",
                       quote(names[gpus.size()])));
  }
  return gpus;
}

Strings gpus_to_offer(const PoolSettings& settings) {
  if (!settings.named_gpus.empty()) return gpus_by_name(settings.named_gpus);
  const std::optional<int> wanted = settings.gpus;
  if (wanted == 0) return {};
  Strings gpus = usable_gpus(query_nvml(), get_env("CUDA_VISIBLE_DEVICES"));
  if (wanted > std::ssize(gpus)) {
    throw Error(format("{} cannot be offered: this machine shows {}", counted(*wanted, "GPU"),
                       gpus.size()));
  }
  if (wanted) gpus.resize(static_cast<size_t>(*wanted));
  return gpus;
}

std::string read_one_line(int fd) {
  std::string line;
  for (char c = 0; read(fd, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

void report_start(const Json& outcome) {
  write_all(STDOUT_FILENO, dump(outcome) + "\n");
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

}  // namespace

void serve_pool(PoolSettings settings, const OnReady& on_ready, const PoolLog& log) {
  raise_open_file_limit();
  EventLoop loop;
  std::optional<Presence> presence;
  std::unique_ptr<Head> head;
  std::unique_ptr<Worker> worker;
  const auto end = [&] { loop.stop(); };
  const auto stop = [&] { worker ? worker->stop() : end(); };
  const auto ready = [&] {
    if (!settings.is_private()) presence.emplace(settings);
    on_ready(settings.address);
  };

  const SignalWatch signals(loop, {SIGINT, SIGTERM, SIGHUP}, [&](int, int) { stop(); });
  std::optional<FdWatch> lifeline;
  if (settings.is_private()) lifeline.emplace(loop, Fd(dup(STDIN_FILENO))).when_readable(stop);

  if (settings.has_head) {
    head = start_head(loop, settings, end);
    settings.address = head->address();
  }
  if (settings.has_worker) {
    worker = start_worker(loop, settings, gpus_to_offer(settings), {ready, end, log});
  } else {
    ready();
  }
  // For what actors have left behind, should the process that forks them be killed.
  adopt_orphans();
  loop.run();
  worker.reset();
  kill_descendants();
}

std::string start_in_background(const PoolSettings& settings) {
  make_directories(pools_directory(), 0700);
  const std::string log_path = format("{}/{}.log", pools_directory(), host_name());
  const Fd log = open_file(log_path, O_WRONLY | O_CREAT | O_APPEND);
  const Fd order = memory_file(dump(settings) + "\n");
  Pipe outcome = make_pipe();
  spawn({.argv = {"covey", "__pool", settings.has_head ? "head" : "worker", settings.address},
         .environment = current_environment(),
         .descriptors = {order.get(), outcome.writer.get(), log.get()},
         .detached = true,
         .executable = own_executable()});
  outcome.writer.reset();
  const Json said = Json::parse(read_one_line(outcome.reader.get()), nullptr, false);
  if (said.contains("address")) return said.at("address");
  if (said.contains("error")) throw Error(said.at("error"), said.at("code"));
  throw Error("the pool's process ended as it started; see " + log_path, kExitFault);
}

int serve_pool_as_ordered(const PoolLog& log) {
  bool is_ready = false;
  try {
    serve_pool(
        Json::parse(read_one_line(STDIN_FILENO)),
        [&](const std::string& address) {
          is_ready = true;
          report_start({{"address", address}});
        },
        log);
    return kExitSuccess;
  } catch (const Error& error) {
    if (is_ready) throw;
    report_start({{"error", error.what()}, {"code", error.exit_code()}});
    return error.exit_code();
  }
}

}  // namespace covey::pool
