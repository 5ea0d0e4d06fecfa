#include "server/rest/api.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "server/rest/openapi.h"
#include "server/rest/pages.h"

namespace covey {
namespace {

constexpr std::string_view kJsonType = "application/json";

// What stands for the pattern's placeholder, if the path matches.
std::optional<std::string> match_path(const std::string& pattern, const Strings& path) {
  std::string_view rest = pattern;
  std::string name;
  for (const std::string& segment : path) {
    if (rest.empty()) return std::nullopt;
    const std::string_view step = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(step.size() + 1);
    if (step.starts_with('{')) {
      name = segment;
    } else if (step != segment) {
      return std::nullopt;
    }
  }
  return rest.empty() ? std::optional(name) : std::nullopt;
}

std::optional<std::string> bearer_token(const Exchange& exchange) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string header = exchange.head().header("authorization");
  if (!lower(header).starts_with(kScheme)) return std::nullopt;
  return std::string(trim(std::string_view(header).substr(kScheme.size())));
}

[[noreturn]] void ask_for_token() {
  throw HttpError(
      401, "this server needs a token: set COVEY_TOKEN, or send `Authorization: Bearer TOKEN`");
}

// A route that takes some checks them itself. Submarine's clients send what they like.
bool takes_no_query(const Route& route) {
  return !route.is_submarine && !openapi_document()
                                     .at("paths")
                                     .at(route.path)
                                     .at(lower(route.method))
                                     .contains("parameters");
}

std::pair<int, Json> describe_failure(const std::exception& failure) {
  Json body{{"error", failure.what()}};
  if (const auto* invalid = dynamic_cast<const InvalidInput*>(&failure))
    body["problems"] = diagnostics_json(invalid->problems());
  if (const auto* http = dynamic_cast<const HttpError*>(&failure)) return {http->status(), body};
  if (dynamic_cast<const NoSuchJob*>(&failure) != nullptr) return {404, body};
  if (const auto* database = dynamic_cast<const DatabaseError*>(&failure);
      database != nullptr && database->disk_is_full()) {
    return {
        507,
        {{"error", "the server's disk is full, so it takes no new work; `covey rm` makes room"}}};
  }
  if (const auto* error = dynamic_cast<const Error*>(&failure))
    return {error->exit_code() == kExitBadInput ? 400 : 503, body};
  write_all(STDERR_FILENO, format("covey: internal fault: {}\n", failure.what()));
  return {500, {{"error", "internal fault; the server's log says more"}}};
}

}  // namespace

void ApiCall::authenticate() {
  Database& job_table = store.job_table()->database();
  if (const auto bearer = bearer_token(exchange)) {
    token = sha256_of(*bearer);
  } else if (const auto secrets = session_secrets_in(exchange.head(), service.home)) {
    session = Sessions(job_table).find(*secrets);
    if (!session) throw HttpError(401, "this session has ended; `covey ui` starts another");
    session->check_source(exchange.head());
    token = session->token;
  } else if (!exchange.is_from_own_user()) {
    ask_for_token();
  }
  const auto holder =
      token.empty() ? server_owner() : Tokens(job_table, store.home()).holder_of(token);
  if (!holder) throw HttpError(401, "the token is not one of this server's, or has been revoked");
  caller = *holder;
}

void ApiCall::reply(const Json& body, int status, const Headers& more) const {
  exchange.respond(status, kJsonType, dump(body) + "\n", more);
}

void ApiCall::read_query(const std::function<void(Fields&)>& read) const {
  Diagnostics diagnostics;
  Node query = Node::map();
  add_query(exchange, query);
  {
    Fields fields(Field(query, "", diagnostics));
    read(fields);
  }
  refuse_if_invalid(diagnostics);
}

Documents ApiCall::documents(const std::string& kind) const {
  return {store.job_table()->database(), kind};
}

void ApiCall::require_admin() const {
  if (!caller.admin)
    throw HttpError(403, format("only an admin may do this, and {} is none", caller.user));
}

void ApiCall::confirm_caller() const { ApiCall{service, exchange, store}.authenticate(); }

JobView ApiCall::job() const {
  return store.load(store.resolve(name, {caller.user, caller.admin}));
}

JobView ApiCall::own_job() const {
  JobView found = job();
  if (caller.may_change(found.record.owner)) return found;
  throw HttpError(403, format("job {} is not {}'s", found.record.id, caller.user));
}

std::optional<WorkflowRecord> ApiCall::group() const {
  return store.find_group(store.resolve(name, {caller.user, caller.admin}));
}

std::optional<WorkflowRecord> ApiCall::own_group() const {
  std::optional<WorkflowRecord> found = group();
  if (!found || caller.may_change(found->owner)) return found;
  throw HttpError(403, format("{} is not {}'s", found->id, caller.user));
}

const Routes& all_routes() {
  static const Routes routes = [] {
    Routes all;
    for (const Routes& some :
         {job_routes(), file_routes(), submit_routes(), stream_routes(), measurement_routes(),
          queue_routes(), pool_routes(), session_routes(), schedule_routes(), template_routes(),
          submarine_routes(), submarine_documents_routes(), server_routes()}) {
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }();
  return routes;
}

ApiSession::~ApiSession() {
  constexpr size_t kMostSpare = 4;
  if (!store_) return;
  store_->close_index();
  const std::scoped_lock lock(service_.spare_stores_mutex);
  if (service_.spare_stores.size() < kMostSpare) service_.spare_stores.push_back(std::move(store_));
}

Store& ApiSession::store() {
  if (const std::scoped_lock lock(service_.spare_stores_mutex);
      !store_ && !service_.spare_stores.empty()) {
    store_ = std::move(service_.spare_stores.back());
    service_.spare_stores.pop_back();
  }
  if (!store_) store_ = std::make_unique<Store>(service_.home);
  store_->insist_on_job_table();
  if (store_->job_table() == nullptr) throw HttpError(503, "the server's store has been removed");
  return *store_;
}

void ApiSession::dispatch(Exchange& exchange, const Route* route, std::string name,
                          const Strings& methods) {
  if (route != nullptr && route->handle == nullptr) {
    exchange.respond(200, "text/plain", "ok\n");
    return;
  }
  if (const std::optional<Page> page = find_page(exchange)) {
    // A name that merely resolves to this machine would make the page a stranger's.
    const std::string host = lower(exchange.head().header("host"));
    if (!names_loopback(host) &&
        (host.empty() || !Sessions(store().job_table()->database()).expects(host)))
      throw HttpError(403, "the dashboard opens through the link that `covey ui` prints");
    send_page(exchange, *page);
    return;
  }
  // First, so that a stranger does not even learn which routes there are, or open the store.
  const bool is_public = route != nullptr && route->is_public;
  const Headers& headers = exchange.head().headers;
  if (!is_public && !exchange.is_from_own_user() && !headers.contains("authorization") &&
      !headers.contains("cookie"))
    ask_for_token();
  ApiCall call{service_, exchange, store(), std::move(name)};
  if (!is_public) call.authenticate();
  if (!call.token.empty() || call.session) exchange.on_trusted(call.caller.user);
  if (methods.empty())
    throw HttpError(404, "there is no such route; /api/v1/openapi.json lists them");
  if (route == nullptr) throw HttpError(405, "this route takes " + join(methods, ", "));
  if (!exchange.query().empty() && takes_no_query(*route)) call.read_query([](Fields&) {});
  route->handle(call);
}

void ApiSession::answer(Exchange& exchange) {
  const Route* route = nullptr;
  std::string name;
  Strings methods;
  const std::string method = exchange.head().method == "HEAD" ? "GET" : exchange.head().method;
  bool is_submarine = !exchange.path().empty() && exchange.path().front() == "submarine";
  for (const Route& candidate : all_routes()) {
    auto placeholder = match_path(candidate.path, exchange.path());
    if (!placeholder) continue;
    is_submarine = candidate.is_submarine;
    if (std::ranges::count(methods, candidate.method) == 0) methods.push_back(candidate.method);
    if (candidate.method != method) continue;
    route = &candidate;
    name = std::move(*placeholder);
    break;
  }
  try {
    dispatch(exchange, route, std::move(name), methods);
  } catch (const std::exception& failure) {
    auto [status, body] = describe_failure(failure);
    // An answer that has begun is left unfinished, which closes the connection.
    if (exchange.status() != 0) return;
    if (is_submarine) body = submarine_envelope(status, nullptr, body["error"]);
    Headers headers;
    if (status == 401) headers["WWW-Authenticate"] = "Bearer";
    if (status == 405) headers["Allow"] = join(methods, ", ");
    if (status == 429) headers["Retry-After"] = "5";
    exchange.respond(status, kJsonType, dump(body) + "\n", headers);
  }
  ++service_.answers.at(static_cast<size_t>(exchange.status() / 100));
}

}  // namespace covey
