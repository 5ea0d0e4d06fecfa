#pragma once

// How a browser gets in. A token's holder asks for a link, which is good for one visit and makes a
// session. A session has two secrets: a cookie, which scripts cannot read, and a key, which the
// page sends in a header. Cookies go to every port of a host, so the cookie alone must open
// nothing.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/time.h"
#include "runtime/store/documents.h"
#include "system/http/message.h"

namespace covey {

inline constexpr Duration kLinkLife = std::chrono::minutes(10);
inline constexpr Duration kSessionLife = std::chrono::days(30);

// What a link, and then its session, stands for.
struct Pass {
  std::string token;     // Its digest. Empty for the server's own user.
  std::string host;      // The Host that requests must have. Empty: any on loopback.
  std::string origin;    // The Origin that they may have. Empty: that of their Host.
  std::string defaults;  // JSON, for the page's submissions.
  std::string key;       // The digest of a session's.
  Instant expires;

  // Throws HttpError for a request that another site made, or that reached the server by another
  // name.
  void check_source(const MessageHead& request) const;
};

struct SessionSecrets {
  std::string cookie;
  std::string key;
};

class Sessions {
 public:
  explicit Sessions(Database& database) : links_(database, "link"), open_(database, "session") {}

  // Returns its code.
  std::string add_link(Pass pass);

  // Spends the link. Throws HttpError.
  std::pair<Pass, SessionSecrets> begin(const std::string& code, const MessageHead& request);
  std::optional<Pass> find(const SessionSecrets& secrets);
  void end(const SessionSecrets& secrets);

  // Whether some link or session has this `host`.
  bool expects(const std::string& host);
  void forget_expired();

 private:
  Documents links_;
  Documents open_;
};

// `host` is a Host header.
bool names_loopback(const std::string& host);

// The cookie's name differs between servers, which may all be reached as localhost.
std::optional<SessionSecrets> session_secrets_in(const MessageHead& request,
                                                 const std::string& home);
// For Set-Cookie. An empty `value` removes it.
std::string session_cookie(const std::string& home, const std::string& value, const Pass& pass);

}  // namespace covey
