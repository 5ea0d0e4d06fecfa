#include "server/auth/sessions.h"

#include <algorithm>
#include <mutex>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "system/http/url.h"
#include "system/os/system.h"

namespace covey {

COVEY_JSON_MEMBERS(Pass, token, host, origin, defaults, key, expires)

namespace {

constexpr size_t kSessionSecretBytes = 32;

std::string cookie_name(const std::string& home) {
  return "covey_" + sha256_of(host_name() + home).substr(0, 12);
}

std::optional<Pass> live_pass(Documents& passes, const std::string& secret) {
  const std::optional<Json> stored = passes.get(sha256_of(secret));
  if (!stored || stored->get<Pass>().expires < now()) return std::nullopt;
  return stored->get<Pass>();
}

}  // namespace

bool names_loopback(const std::string& host) {
  const std::optional<Url> url = parse_url("http://" + lower(host));
  return url && url->user.empty() && url->path.empty() && url->address.is_loopback();
}

void Pass::check_source(const MessageHead& request) const {
  const std::string named = lower(request.header("host"));
  if (host.empty() ? !names_loopback(named) : named != host)
    throw HttpError(403, "the link was made for another address of this server");
  const std::string from = request.header("origin");
  const std::string site = request.header("sec-fetch-site");
  const bool is_own = from.empty() ? request.method == "GET" || request.method == "HEAD"
                                   : from == (origin.empty() ? "http://" + named : origin);
  if (!is_own || (!site.empty() && site != "same-origin"))
    throw HttpError(403, "only the dashboard's own page may use its session");
}

std::string Sessions::add_link(Pass pass) {
  std::string code = random_hex(kSessionSecretBytes);
  pass.expires = now() + kLinkLife;
  links_.put(sha256_of(code), pass);
  return code;
}

std::pair<Pass, SessionSecrets> Sessions::begin(const std::string& code,
                                                const MessageHead& request) {
  static std::mutex one_visitor;
  const std::scoped_lock lock(one_visitor);
  std::optional<Pass> pass = live_pass(links_, code);
  if (!pass)
    throw HttpError(401, "this link has been used, or has expired; `covey ui` makes another");
  pass->check_source(request);
  links_.remove(sha256_of(code));
  const SessionSecrets secrets{random_hex(kSessionSecretBytes), random_hex(kSessionSecretBytes)};
  pass->key = sha256_of(secrets.key);
  pass->expires = now() + kSessionLife;
  open_.put(sha256_of(secrets.cookie), *pass);
  return {*pass, secrets};
}

std::optional<Pass> Sessions::find(const SessionSecrets& secrets) {
  std::optional<Pass> pass = live_pass(open_, secrets.cookie);
  return pass && pass->key == sha256_of(secrets.key) ? pass : std::nullopt;
}

void Sessions::end(const SessionSecrets& secrets) { open_.remove(sha256_of(secrets.cookie)); }

bool Sessions::expects(const std::string& host) {
  const auto has_host = [&](const std::pair<std::string, Json>& stored) {
    const auto pass = stored.second.get<Pass>();
    return pass.host == host && pass.expires > now();
  };
  return std::ranges::any_of(open_.all(), has_host) || std::ranges::any_of(links_.all(), has_host);
}

void Sessions::forget_expired() {
  for (Documents* passes : {&links_, &open_}) {
    for (const auto& [digest, pass] : passes->all()) {
      if (pass.get<Pass>().expires < now()) passes->remove(digest);
    }
  }
}

std::optional<SessionSecrets> session_secrets_in(const MessageHead& request,
                                                 const std::string& home) {
  const std::string key = request.header("covey-session-key");
  if (key.empty()) return std::nullopt;
  const std::string start = cookie_name(home) + "=";
  for (const std::string& cookie : split(request.header("cookie"), ';')) {
    if (trim(cookie).starts_with(start))
      return SessionSecrets{std::string(trim(cookie).substr(start.size())), key};
  }
  return std::nullopt;
}

std::string session_cookie(const std::string& home, const std::string& value, const Pass& pass) {
  return format("{}={}; Max-Age={}; Path=/; HttpOnly; SameSite=Strict{}", cookie_name(home), value,
                value.empty() ? 0 : kSessionLife / std::chrono::seconds(1),
                pass.origin.starts_with("https:") ? "; Secure" : "");
}

}  // namespace covey
