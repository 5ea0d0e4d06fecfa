// Links and sessions, for browsers.

#include "base/format.h"
#include "base/json.h"
#include "server/rest/api.h"
#include "server/rest/pages.h"
#include "system/http/url.h"

namespace covey {
namespace {

constexpr uint64_t kMostSessionBytes = 64 << 10;

// As a browser writes it.
std::string origin_of(const Url& url) {
  std::string host = lower(url.address.text());
  if (url.address.port == (url.uses_tls ? 443 : 80)) host.erase(host.rfind(':'));
  return (url.uses_tls ? "https://" : "http://") + host;
}

// What a browser will send as its Host, where this request's came with the port spelled out.
std::string host_as_browsed(const MessageHead& request, const Url& url) {
  const std::string host = lower(request.header("host"));
  const std::string origin = origin_of(url);
  return host == lower(url.address.text()) ? origin.substr(origin.find("//") + 2) : host;
}

void post_link(ApiCall& call) {
  if (call.session) throw HttpError(403, "a link takes a token, and not a session");
  if (!has_dashboard())
    throw HttpError(501,
                    "this server was built without its dashboard; `make build` includes it where "
                    "npm is installed");
  const Node body = parse_json_object(call.exchange.body(kMostSessionBytes));
  Diagnostics diagnostics;
  std::optional<Url> url;
  std::optional<int> port;
  Json defaults{{"directory", nullptr}, {"environment", Json::object()}};
  {
    Fields fields(Field(body, "", diagnostics));
    const bool is_local = call.exchange.is_from_own_user();
    if (is_local) port = fields["port"].integer(0, 65535);
    if (const auto address = is_local ? std::nullopt : fields.required("address").text()) {
      url = parse_url(*address);
      if (!url) fields["address"].expected("the server's address, like https://HOST:PORT");
    }
    defaults["directory"] = fields["directory"].text();
    for (const Field& entry : fields["environment"].entries())
      defaults["environment"][entry.key()] = entry.text().value_or("");
  }
  refuse_if_invalid(diagnostics);
  Database& job_table = call.store.job_table()->database();
  Pass pass{.token = call.token, .defaults = dump(defaults)};
  if (url) {
    pass.host = host_as_browsed(call.exchange.head(), *url);
    pass.origin = origin_of(*url);
  }
  const std::string address =
      url ? pass.origin + url->path
          : format("http://127.0.0.1:{}", call.service.endpoint.open(job_table, port));
  call.reply({{"url", format("{}/#/enter/{}", address, Sessions(job_table).add_link(pass))},
              {"expiresInSeconds", kLinkLife / std::chrono::seconds(1)}},
             201);
}

void post_session(ApiCall& call) {
  const Node body = parse_json_object(call.exchange.body(kMostSessionBytes));
  const Node* code = body.find("code");
  const auto [pass, secrets] = Sessions(call.store.job_table()->database())
                                   .begin(code != nullptr ? code->text : "", call.exchange.head());
  call.reply({{"key", secrets.key}}, 201,
             {{"Set-Cookie", session_cookie(call.service.home, secrets.cookie, pass)}});
}

const Pass& session_of(const ApiCall& call) {
  if (!call.session) throw HttpError(404, "this request has a token, and no session");
  return *call.session;
}

void get_session(ApiCall& call) {
  const Pass& pass = session_of(call);
  call.reply(
      {{"expiresAt", format_instant(pass.expires)}, {"defaults", Json::parse(pass.defaults)}});
}

void delete_session(ApiCall& call) {
  const Pass& pass = session_of(call);
  if (const auto secrets = session_secrets_in(call.exchange.head(), call.service.home))
    Sessions(call.store.job_table()->database()).end(*secrets);
  call.reply(Json::object(), 200, {{"Set-Cookie", session_cookie(call.service.home, "", pass)}});
}

}  // namespace

Routes session_routes() {
  return {{"POST", "/api/v1/links", post_link},
          {.method = "POST", .path = "/api/v1/session", .handle = post_session, .is_public = true},
          {"GET", "/api/v1/session", get_session},
          {"DELETE", "/api/v1/session", delete_session}};
}

}  // namespace covey
