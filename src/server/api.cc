#include "server/api.h"

#include <unistd.h>

#include "base/format.h"
#include "base/json.h"

namespace covey {
namespace {

constexpr std::string_view kJsonType = "application/json";

bool path_matches(const std::string& pattern, const Strings& path, std::string& name) {
  std::string_view rest = pattern;
  for (const std::string& segment : path) {
    if (rest.empty()) return false;
    const std::string_view step = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(step.size() + 1);
    if (step.starts_with('{')) {
      name = segment;
    } else if (step != segment) {
      return false;
    }
  }
  return rest.empty();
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

void ApiCall::reply(const Json& body, int status) const {
  exchange.respond(status, kJsonType, dump(body) + "\n");
}

void ApiCall::read_query(const std::function<void(Fields&)>& read) const {
  Diagnostics diagnostics;
  const Node query = query_as_node(exchange);
  {
    Fields fields(Field(query, "", diagnostics));
    read(fields);
  }
  refuse_if_invalid(diagnostics);
}

Documents ApiCall::documents(const std::string& kind) const {
  return {store.ledger()->database(), kind};
}

void ApiCall::require_admin() const {
  if (!caller.admin)
    throw HttpError(403, format("only an admin may do this, and {} is none", caller.user));
}

JobView ApiCall::job() const {
  return store.load(store.resolve(name, {caller.user, caller.admin}));
}

JobView ApiCall::own_job() const {
  JobView found = job();
  if (caller.may_change(found.record.owner)) return found;
  throw HttpError(403, format("job {} is not {}'s", found.record.id, caller.user));
}

const Routes& all_routes() {
  static const Routes routes = [] {
    Routes all;
    for (const Routes& some : {job_routes(), stream_routes(), queue_routes(), template_routes(),
                               submarine_routes(), server_routes()}) {
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }();
  return routes;
}

Caller ApiSession::authenticate(Exchange& exchange) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string header = exchange.head().header("authorization");
  const bool has_token = lower(header).starts_with(kScheme);
  if (!has_token && !exchange.is_from_own_user()) {
    throw HttpError(
        401, "this server needs a token: set COVEY_TOKEN, or send `Authorization: Bearer TOKEN`");
  }
  if (!store_) store_.emplace(service_.home);
  if (store_->ledger() == nullptr) throw HttpError(503, "the server's store has been removed");
  if (!has_token) return server_owner();
  auto caller = Tokens(store_->ledger()->database(), service_.home)
                    .identify(trim(std::string_view(header).substr(kScheme.size())));
  if (!caller) throw HttpError(401, "the token is not one of this server's, or has been revoked");
  exchange.on_trusted();
  return std::move(*caller);
}

void ApiSession::dispatch(Exchange& exchange, const Route* route, std::string name,
                          const Strings& methods) {
  if (route != nullptr && route->handle == nullptr) {
    exchange.respond(200, "text/plain", "ok\n");
    return;
  }
  // First, so that a stranger does not even learn which routes there are.
  Caller caller = authenticate(exchange);
  if (methods.empty())
    throw HttpError(404, "there is no such route; /api/v1/openapi.json lists them");
  if (route == nullptr) throw HttpError(405, "this route takes " + join(methods, ", "));
  ApiCall call{service_, exchange, store_.value(), std::move(caller), std::move(name)};
  route->handle(call);
}

void ApiSession::answer(Exchange& exchange) {
  const Route* route = nullptr;
  std::string name;
  Strings methods;
  for (const Route& candidate : all_routes()) {
    if (!path_matches(candidate.path, exchange.path(), name)) continue;
    methods.push_back(candidate.method);
    if (candidate.method != exchange.head().method) continue;
    route = &candidate;
    break;
  }
  try {
    dispatch(exchange, route, std::move(name), methods);
  } catch (const std::exception& failure) {
    if (exchange.status() != 0) throw;
    auto [status, body] = describe_failure(failure);
    if (route != nullptr && route->is_submarine)
      body = submarine_envelope(status, nullptr, body["error"]);
    Headers headers;
    if (status == 401) headers["WWW-Authenticate"] = "Bearer";
    if (status == 405) headers["Allow"] = join(methods, ", ");
    exchange.respond(status, kJsonType, dump(body) + "\n", headers);
  }
  ++service_.answers.at(static_cast<size_t>(exchange.status() / 100));
}

}  // namespace covey
