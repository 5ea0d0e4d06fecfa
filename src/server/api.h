#pragma once

// The REST API: what a route is given, and the table of routes. docs/openapi.yaml describes them.

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "os/control_group.h"
#include "server/dispatcher.h"
#include "server/request_fields.h"
#include "store/store.h"

namespace covey {

// What all connections share.
struct Service {
  std::string home;
  const ServerSettings& settings;
  Dispatcher& dispatcher;
  EventLog& events;
  const Snapshots& snapshots;
  GroupParents control_groups;
  Strings addresses;
  Instant started;
  std::array<std::atomic<int64_t>, 6> answers{};  // By the first digit of their status.

  // Opening the ledger takes longer than most requests, and most connections make only a few.
  std::mutex spare_stores_mutex;
  std::vector<std::unique_ptr<Store>> spare_stores;
};

struct ApiCall {
  Service& service;
  Exchange& exchange;
  Store& store;
  Caller caller;
  std::string name;  // What stands in the path for the route's {placeholder}.

  void reply(const Json& body, int status = 200) const;

  // Gives `read` the query. A key that it does not ask for is an error.
  void read_query(const std::function<void(Fields&)>& read) const;

  Documents documents(const std::string& kind) const;
  void require_admin() const;

  // For a request that has taken a while. Throws HttpError if its token has been revoked since.
  void confirm_caller() const;

  // The job that `name` means.
  JobView job() const;
  // The same, for its owner or an admin only.
  JobView own_job() const;
};

struct Route {
  std::string method;
  std::string path;
  void (*handle)(ApiCall&);
  bool is_submarine = false;  // Its errors come in Submarine's envelope.
};
using Routes = std::vector<Route>;

Routes job_routes();
Routes stream_routes();
Routes queue_routes();
Routes template_routes();
Routes submarine_routes();
Routes server_routes();

// The first that matches is taken.
const Routes& all_routes();

// Answers the requests of one connection.
class ApiSession {
 public:
  explicit ApiSession(Service& service) : service_(service) {}
  ApiSession(const ApiSession&) = delete;
  ApiSession& operator=(const ApiSession&) = delete;
  ~ApiSession();

  void answer(Exchange& exchange);

 private:
  void dispatch(Exchange& exchange, const Route* route, std::string name, const Strings& methods);
  Caller authenticate(Exchange& exchange);

  Service& service_;
  std::unique_ptr<Store> store_;
};

// Shared between routes.
Receipt submit_request(ApiCall& call, const Node& request, const std::string& body,
                       Json* warnings = nullptr, const std::string& source = {});
// The query's keys join those of `request`, and win.
void reply_submitted(ApiCall& call, Node request, const std::string& body);
void remove_job(ApiCall& call, const JobView& job, bool force);
Json submarine_envelope(int status, Json result, const std::string& message = {});

}  // namespace covey
