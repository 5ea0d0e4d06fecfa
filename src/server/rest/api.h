#pragma once

// The REST API: what a route is given, and the table of routes. docs/openapi.yaml describes them.

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "runtime/store/store.h"
#include "server/auth/sessions.h"
#include "server/queue/dispatcher.h"
#include "server/queue/queue_history.h"
#include "server/queue/request_fields.h"
#include "server/rest/browser_ports.h"
#include "server/workflow/runner.h"
#include "system/os/control_group.h"

namespace covey {

// What all connections share.
struct Service {
  std::string home;
  const ServerSettings& settings;
  Dispatcher& dispatcher;
  WorkflowRunner& workflows;
  EventLog& events;
  const Snapshots& snapshots;
  GroupParents control_groups;
  Strings addresses;
  Instant started;
  std::array<std::atomic<int64_t>, 6> answers{};  // By the first digit of their status.

  BrowserPorts endpoint;
  QueueHistory history;

  // Opening the job table takes longer than most requests, and most connections make only a few.
  std::mutex spare_stores_mutex;
  std::vector<std::unique_ptr<Store>> spare_stores;
};

struct ApiCall {
  Service& service;
  Exchange& exchange;
  Store& store;
  std::string name;  // What stands in the path for the route's {placeholder}.
  Caller caller;
  std::string token;  // The digest of the one behind the request. Empty for the server's own user.
  std::optional<Pass> session;

  // Fills in those three. Throws HttpError.
  void authenticate();

  void reply(const Json& body, int status = 200, const Headers& more = {}) const;

  // Gives `read` the query. A key that it does not ask for is an error.
  void read_query(const std::function<void(Fields&)>& read) const;

  Documents documents(const std::string& kind) const;
  void require_admin() const;

  // For a request that has taken a while. Throws HttpError if its token or session has ended since.
  void confirm_caller() const;

  // The job that `name` means.
  JobView job() const;
  // The same, for its owner or an admin only.
  JobView own_job() const;
  // Absent if `name` means one job.
  std::optional<WorkflowRecord> group() const;
  std::optional<WorkflowRecord> own_group() const;
};

struct Route {
  std::string method;
  std::string path;
  void (*handle)(ApiCall&);
  bool is_submarine = false;  // Its errors come in Submarine's envelope.
  bool is_public = false;
};
using Routes = std::vector<Route>;

Routes job_routes();
Routes file_routes();
Routes submit_routes();
Routes stream_routes();
Routes measurement_routes();
Routes pool_routes();
Routes session_routes();
Routes queue_routes();
Routes schedule_routes();
Routes template_routes();
// Every answer of a route that `is_submarine`, a refusal too, comes in this.
Json submarine_envelope(int status, Json result, const std::string& message = {});
Routes submarine_routes();
Routes submarine_documents_routes();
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
  Store& store();

  Service& service_;
  std::unique_ptr<Store> store_;
};

// What a submission takes over from an earlier one.
struct Continuation {
  std::map<std::string, std::string> reused;  // Steps, with their ids.
  std::string pipeline;                       // Which has them.
  std::optional<JobRecord> like;              // It starts with the files that this job did.
  std::optional<SameCode> same_code;          // Absent if it takes the code as it is now.
  bool is_once = false;                       // Even if it has a schedule.
};

// Shared between routes.
Receipt submit_request(ApiCall& call, Node request, const std::string& body,
                       Json* warnings = nullptr, const std::string& source = {},
                       const Continuation& from = {});
// The query's keys join those of `request`, and win.
void reply_submitted(ApiCall& call, Node request, const std::string& body);
void remove_job(ApiCall& call, const JobView& job, bool force);

}  // namespace covey
