#include "server/browser_door.h"

#include "base/json.h"
#include "http/tcp.h"
#include "server/sessions.h"

namespace covey {
namespace {

constexpr int kUsualBrowserPort = 8471;

std::optional<int> last_browser_port(Database& ledger) {
  const std::optional<Json> stored = Documents(ledger, "settings").get("dashboard");
  return stored ? std::optional<int>(stored->at("port")) : std::nullopt;
}

}  // namespace

void BrowserDoor::prepare(Serve serve, std::optional<int> plain_port) {
  serve_ = std::move(serve);
  if (plain_port) ports_.insert(*plain_port);
}

int BrowserDoor::listen_on(int port) {
  if (ports_.contains(port)) return port;
  HostPort address{"127.0.0.1", port};
  for (Fd& socket : listen_patiently(address)) serve_(std::move(socket));
  ports_.insert(address.port);
  return address.port;
}

int BrowserDoor::open(Database& ledger, std::optional<int> port) {
  const std::scoped_lock lock(mutex_);
  const std::optional<int> last = last_browser_port(ledger);
  int opened = 0;
  try {
    opened = listen_on(
        port.value_or(last.value_or(ports_.empty() ? kUsualBrowserPort : *ports_.begin())));
  } catch (const Error&) {
    if (port) throw;
    opened = listen_on(0);
  }
  if (opened != last) Documents(ledger, "settings").put("dashboard", {{"port", opened}});
  return opened;
}

void BrowserDoor::reopen(Database& ledger) {
  const std::scoped_lock lock(mutex_);
  if (const auto last = last_browser_port(ledger); last && Sessions(ledger).expects(""))
    listen_on(*last);
}

}  // namespace covey
