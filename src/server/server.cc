#include "server/server.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/format.h"
#include "base/json.h"
#include "runtime/store/job_table_file.h"
#include "runtime/store/server_lock.h"
#include "server/housekeeping.h"
#include "server/queue/launcher.h"
#include "server/rest/log_watch.h"
#include "system/http/listener.h"
#include "system/http/tcp.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

void tell_operator(const std::string& text) { write_all(STDERR_FILENO, "covey: " + text + "\n"); }

struct TcpEndpoint {
  std::optional<HostPort> address;
  TlsContext tls;
};

TcpEndpoint read_door(const ServerStart& start) {
  if (start.certificate_file.has_value() != start.key_file.has_value())
    throw Error("--tls-cert and --tls-key go together");
  if (!start.listen) {
    if (start.certificate_file || start.waives_tls) throw Error("TLS options need --listen");
    return {};
  }
  TcpEndpoint endpoint{parse_host_port(*start.listen)};
  if (!endpoint.address)
    throw Error("--listen expects HOST:PORT, like 127.0.0.1:8470, found " + quote(*start.listen));
  if (start.certificate_file && start.key_file) {
    if (start.waives_tls) throw Error("--no-tls does not go with --tls-cert");
    endpoint.tls = tls_for_server(*start.certificate_file, *start.key_file);
  } else if (!endpoint.address->is_loopback() && !start.waives_tls) {
    throw Error(
        format("{} is not loopback, so tokens would cross the network unprotected; pass --tls-cert "
               "and --tls-key, or --no-tls if something else encrypts the way",
               endpoint.address->text()));
  }
  return endpoint;
}

std::optional<ServerLock> take_store(const ServerStart& start) {
  // A client may start a private server again as soon as one has gone.
  for (int tries = 0; tries < 10; ++tries) {
    if (auto lock = ServerLock::take(start.home, start.is_private); lock || start.is_private)
      return lock;
    const ServerPresence other = look_for_server(start.home);
    if (other.pid && !other.is_private) break;
    stop_server(start.home);
  }
  throw Error(format("a server is already running on {}; `covey server stop` ends it", start.home),
              kExitUnavailable);
}

// Best effort: a server has to start on a full disk, to let jobs be cancelled and removed.
ServerSettings prepare_job_table(const ServerStart& start, std::optional<ServerSettings> given) {
  JobTable job_table(start.home);
  // Writing to a damaged file would make it worse, and leave some of its jobs out unnoticed.
  job_table.database().verify();
  mark_job_table_made(start.home);
  Documents stored(job_table.database(), "settings");
  try {
    if (given) stored.put("options", start.options);
    Tokens(job_table.database(), start.home).admit_first_token();
  } catch (const DatabaseError& error) {
    if (!error.disk_is_full()) throw;
  }
  return given ? *given
               : settings_from(stored.get("options").value_or(Json::object()).get<ServerOptions>());
}

Fd listen_privately(const std::string& path) {
  unlink(path.c_str());
  Fd socket = try_listen(path);
  if (!socket || chmod(path.c_str(), 0600) != 0) throw_errno("cannot listen on " + path);
  return socket;
}

void open_to_browsers(Service& service, HttpListener& listener, const TcpEndpoint& endpoint,
                      Store& store) {
  const bool will_do = endpoint.address && !endpoint.tls && endpoint.address->host == "127.0.0.1";
  service.endpoint.prepare(
      [&listener](Fd socket) { listener.serve_tcp(std::move(socket), nullptr); },
      will_do ? std::optional(endpoint.address->port) : std::nullopt);
  try {
    service.endpoint.reopen(store.job_table()->database());
  } catch (const Error& error) {
    tell_operator(format("the dashboard needs a new `covey ui`: {}", error.what()));
  }
}

void announce(const Service& service) {
  const GroupParents& groups = service.control_groups;
  tell_operator(format("serving {} with {}", service.home, describe(service.settings.capacity)));
  if (groups.memory.empty() || groups.cpu.empty()) {
    tell_operator(
        format("cgroups are not available, so limits on {} are counted but not enforced",
               groups.memory.empty() ? (groups.cpu.empty() ? "CPU and memory" : "memory") : "CPU"));
  }
  if (service.addresses.size() > 1)
    tell_operator(format("the first token is in {}/token", service.home));
  for (const std::string& address : service.addresses) tell_operator("listening on " + address);
}

}  // namespace

void serve(const ServerStart& start) {
  EventLoop loop;
  // Before NVML or anything else starts a thread, which would take these itself.
  const SignalWatch signals(loop, {SIGINT, SIGTERM, SIGHUP}, [&](int, int) { loop.stop(); });
  mallopt(M_ARENA_MAX, 4);
  raise_open_file_limit();
  TcpEndpoint endpoint = read_door(start);
  const auto given = start.is_private ? std::nullopt : std::optional(settings_from(start.options));
  std::vector<Fd> tcp_sockets;
  Store store(start.home);
  store.create_home();
  const ServerPresence other = look_for_server(start.home);
  // Before a private server is made to leave.
  if (endpoint.address && (!other.pid || other.is_private))
    tcp_sockets = listen_patiently(*endpoint.address);
  const std::optional<ServerLock> lock = take_store(start);
  if (!lock) return;
  if (endpoint.address && tcp_sockets.empty()) tcp_sockets = listen_patiently(*endpoint.address);
  const ServerSettings settings = prepare_job_table(start, given);

  EventLog events;
  const Snapshots snapshots(start.home, settings.snapshot_limit);
  Fd wake(eventfd(0, EFD_CLOEXEC));
  Dispatcher dispatcher(start.home, settings, events, [fd = wake.get()] { eventfd_write(fd, 1); });
  sync_path(start.home);
  WorkflowRunner workflows(start.home, dispatcher, snapshots, events);
  Service service{start.home,
                  settings,
                  dispatcher,
                  workflows,
                  events,
                  snapshots,
                  claim_control_groups(),
                  {"unix:" + server_socket(start.home)},
                  now()};
  if (endpoint.address)
    service.addresses.push_back((endpoint.tls ? "https://" : "http://") + endpoint.address->text());
  Fd unix_socket = listen_privately(server_socket(start.home));
  const Launcher launcher(loop, dispatcher, store, settings, snapshots, service.control_groups,
                          std::move(wake));

  // From here on threads use this stack, so the process ends without unwinding it.
  HttpListener listener([&service] {
    return [session = std::make_shared<ApiSession>(service)](Exchange& exchange) {
      session->answer(exchange);
    };
  });
  Countdown watch(loop);
  const std::function<void()> leave_if_deleted = [&] {
    if (!lock->is_in_place()) loop.stop();
    watch.set(5s, leave_if_deleted);
  };
  try {
    open_to_browsers(service, listener, endpoint, store);
    listener.serve_unix(std::move(unix_socket));
    for (Fd& socket : tcp_sockets) listener.serve_tcp(std::move(socket), endpoint.tls);
    std::thread([&workflows] { workflows.run(); }).detach();
    std::thread([&service] { keep_house(service); }).detach();
    std::thread([&] { service.history.follow(dispatcher, events, settings.capacity); }).detach();
    std::thread([&] { watch_ended_logs(start.home, events); }).detach();
    announce(service);
    leave_if_deleted();
    loop.run();
  } catch (const std::exception& error) {
    tell_operator(format("stopping: {}", error.what()));
    _exit(kExitFault);
  }
  dispatcher.freeze();
  if (lock->is_in_place()) {
    unlink(server_socket(start.home).c_str());
    empty_log_before_stop(start.home);
  }
  lock->sign_off();
  tell_operator("stopped; jobs that are running carry on");
  _exit(kExitSuccess);
}

}  // namespace covey
