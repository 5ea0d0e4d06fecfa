// The actor pools that the server's user has on its machine.

#include <algorithm>
#include <set>

#include "base/json.h"
#include "pool/presence.h"
#include "pool/visit.h"
#include "server/rest/api.h"

namespace covey {
namespace {

std::set<std::string> pool_addresses() {
  const std::vector<pool::PoolProcess> processes = pool::pool_processes();
  std::set<std::string> addresses;
  for (const pool::PoolProcess& process : processes) {
    const auto is_its_head = [&](const pool::PoolProcess& other) {
      return other.settings.has_head &&
             pool::is_same_pool(other.settings.address, process.settings.address);
    };
    const auto head = std::ranges::find_if(processes, is_its_head);
    addresses.insert((head != processes.end() ? *head : process).settings.address);
  }
  return addresses;
}

pool::PoolAccess access_to(const std::string& address) {
  return {address, pool::pool_key(std::nullopt, pool::IfAbsent::kFail)};
}

void list_pools(ApiCall& call) {
  call.require_admin();
  Json pools = Json::array();
  for (const std::string& address : pool_addresses()) {
    Json& entry =
        pools.emplace_back(Json{{"address", address}, {"status", nullptr}, {"error", nullptr}});
    try {
      entry["status"] = pool_status(access_to(address));
    } catch (const Error& error) {
      entry["error"] = error.what();
    }
  }
  call.reply({{"pools", std::move(pools)}});
}

void get_actor_log(ApiCall& call) {
  std::string actor;
  int tail = 0;
  call.require_admin();
  call.read_query([&](Fields& fields) {
    actor = fields.required("actor").text().value_or("");
    tail = fields["tail"].integer(1).value_or(0);
  });
  // So that no request makes the server dial anywhere else.
  if (!pool_addresses().contains(call.name))
    throw HttpError(404, "there is no pool " + quote(call.name));
  call.exchange.respond(200, "text/plain; charset=utf-8",
                        actor_log(access_to(call.name), actor, tail));
}

}  // namespace

Routes pool_routes() {
  return {{"GET", "/api/v1/pools", list_pools},
          {"GET", "/api/v1/pools/{address}/logs", get_actor_log}};
}

}  // namespace covey
