#include "server/rest/browser_ports.h"

#include "base/json.h"
#include "server/auth/sessions.h"
#include "system/http/tcp.h"

namespace covey {
namespace {

constexpr int kUsualBrowserPort = 8471;

std::optional<int> last_browser_port(Database& job_table) {
  const std::optional<Json> stored = Documents(job_table, "settings").get("dashboard");
  return stored ? std::optional<int>(stored->at("port")) : std::nullopt;
}

}  // namespace

void BrowserPorts::prepare(Serve serve, std::optional<int> plain_port) {
  serve_ = std::move(serve);
  if (plain_port) ports_.insert(*plain_port);
}

int BrowserPorts::listen_on(int port) {
  if (ports_.contains(port)) return port;
  HostPort address{"127.0.0.1", port};
  for (Fd& socket : listen_patiently(address)) serve_(std::move(socket));
  ports_.insert(address.port);
  return address.port;
}

int BrowserPorts::open(Database& job_table, std::optional<int> port) {
  const std::scoped_lock lock(mutex_);
  const std::optional<int> last = last_browser_port(job_table);
  int opened = 0;
  try {
    opened = listen_on(
        port.value_or(last.value_or(ports_.empty() ? kUsualBrowserPort : *ports_.begin())));
  } catch (const Error&) {
    if (port) throw;
    opened = listen_on(0);
  }
  if (opened != last) Documents(job_table, "settings").put("dashboard", {{"port", opened}});
  return opened;
}

void BrowserPorts::reopen(Database& job_table) {
  const std::scoped_lock lock(mutex_);
  if (const auto last = last_browser_port(job_table); last && Sessions(job_table).expects(""))
    listen_on(*last);
}

}  // namespace covey
