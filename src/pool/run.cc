#include "pool/run.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/format.h"
#include "pool/transport/dial.h"
#include "runtime/agent/credentials.h"
#include "system/http/tcp.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey::pool {
namespace {

constexpr Duration kTimeToFinish = std::chrono::seconds(2);
// The exit code of an actor whose constructor raised, which a restart would not mend.
constexpr int kConstructorFailed = 97;
// What a pipe can hold at most, in reads.
constexpr int kLastReads = 16;

// Files and shared memory do not count.
int64_t private_memory_of(pid_t pid) {
  const Strings pages = split(try_read_file(format("/proc/{}/statm", pid)).value_or(""), ' ');
  if (pages.size() < 3) return 0;
  return (parse_integer(pages[1]).value_or(0) - parse_integer(pages[2]).value_or(0)) *
         getpagesize();
}

std::string describe_end(const Json& report) {
  if (report.contains("reason")) return report.at("reason");
  const int code = report.at("code");
  if (code == kConstructorFailed) return "its constructor raised an exception";
  if (code >= 0) return format("its process exited with code {}", code);
  const char* name = sigabbrev_np(-code);
  return format("its process was killed by SIG{}{}", name != nullptr ? name : std::to_string(-code),
                code == -SIGKILL ? ", perhaps for lack of memory" : "");
}

// Actors inherit the worker's variables.
const Strings& secrets_of_worker() {
  static const Strings forms = forms_of_secrets(credentials_in_variables(current_environment()));
  return forms;
}

}  // namespace

Run::Run(const RunSurroundings& around, Json order, OnOutput on_output, Peer::OnMessage on_request)
    : fork_server_(around.fork_server),
      order_(std::move(order)),
      on_output_(std::move(on_output)),
      outlets_{{{"stdout", Masker(secrets_of_worker())}, {"stderr", Masker(secrets_of_worker())}}},
      grace_(around.loop),
      last_memory_check_(now()) {
  const std::string name = "covey-actor/" + order_.at("run").get<std::string>();
  std::vector<Fd> descriptors;
  for (Outlet& outlet : outlets_) {
    Pipe pipe = make_pipe();
    outlet.watch.emplace(around.loop, std::move(pipe.reader));
    descriptors.push_back(std::move(pipe.writer));
    await_output(outlet);
  }
  auto [ours, theirs] = make_socket_pair();
  peer_.emplace(around.loop, inherited_stream(std::move(ours)), std::move(on_request),
                [](const Broken& /*why*/) {});
  descriptors.push_back(std::move(theirs));
  descriptors.push_back(listen_locally(name));
  HostPort address{around.listening_host.value_or("")};
  if (around.listening_host) descriptors.push_back(std::move(listen_tcp(address).front()));

  place_ = {{"type", "started"}, {"actor", order_.at("actor")},    {"run", order_.at("run")},
            {"name", name},      {"host", around.advertised_host}, {"port", address.port}};
  fork_server_.order({{"type", "fork"},
                      {"run", order_.at("run")},
                      {"actor", order_.at("actor")},
                      {"class", order_.at("class")},
                      {"devices", order_.at("devices")},
                      {"name", name},
                      {"silence", to_seconds(around.silence)},
                      {"owner", order_.at("owner")}},
                     std::move(descriptors));
}

void Run::send_signal(int signal) {
  fork_server_.order({{"type", "signal"}, {"run", order_.at("run")}, {"signal", signal}});
}

void Run::stop() {
  if (std::exchange(is_stopping_, true)) return;
  send_signal(SIGTERM);
  grace_.set(kTimeToFinish, [this] { send_signal(SIGKILL); });
}

bool Run::check_memory() {
  const int64_t limit = order_.at("maxMemory");
  if (limit <= 0 || !verdict_.empty()) return false;
  const std::chrono::seconds interval(order_.value("memoryInterval", 0));
  if (interval.count() > 0 && now() - last_memory_check_ < interval) return true;
  last_memory_check_ = now();
  const int64_t used =
      pid_ == 0 ? 0 : private_memory_of(pid_) - private_memory_of(fork_server_.pid());
  if (used > limit) {
    verdict_ = format("it used {}, which is over its max_memory of {}", format_size(used),
                      format_size(limit));
    send_signal(SIGKILL);
  }
  return true;
}

void Run::await_output(Outlet& outlet) {
  outlet.watch->when_readable([this, &outlet] {
    read_output(outlet);
    if (outlet.watch && !outlet.is_paused) await_output(outlet);
  });
}

bool Run::read_output(Outlet& outlet) {
  std::array<char, size_t{60} << 10U> text;
  const ssize_t size = read(outlet.watch->fd(), text.data(), text.size());
  if (size == 0) outlet.watch.reset();
  if (size <= 0) return false;
  const std::string_view masked = outlet.masker.feed({text.data(), static_cast<size_t>(size)});
  if (!masked.empty()) outlet.is_paused = !pass_on(outlet, masked);
  return true;
}

bool Run::pass_on(const Outlet& outlet, std::string_view text) {
  Json note{{"type", "output"}, {"stream", outlet.name}};
  for (const char* key : {"actor", "class", "name", "owner"}) note[key] = order_.at(key);
  return on_output_(note, text);
}

void Run::resume_output() {
  for (Outlet& outlet : outlets_) {
    if (std::exchange(outlet.is_paused, false) && outlet.watch) await_output(outlet);
  }
}

Json Run::finish(const Json& report) {
  for (Outlet& outlet : outlets_) {
    for (int reads = 0; reads <= kLastReads && outlet.watch && read_output(outlet);) ++reads;
    if (const std::string_view rest = outlet.masker.finish(); !rest.empty()) pass_on(outlet, rest);
    pass_on(outlet, "");  // Ends an unfinished line.
  }
  return {{"type", "exited"},
          {"run", order_.at("run")},
          {"reason", verdict_.empty() ? describe_end(report) : verdict_},
          {"mayRestart", report.value("code", 0) != kConstructorFailed}};
}

}  // namespace covey::pool
