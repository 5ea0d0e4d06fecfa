#pragma once

// Credentials that nobody has declared as secrets: those in variables and in URLs.

#include <string>
#include <string_view>

#include "base/text.h"

namespace covey {

// An agent lists its processes' secret variables in this one, for the parts of Covey that run
// inside a job and keep logs of their own, such as a pool's worker.
inline constexpr std::string_view kSecretNamesEntry = "COVEY_SECRET_VARIABLES=";

// Of NAME=value entries, the values that are plainly credentials, such as that of HF_TOKEN, the
// passwords of URLs, such as that in HTTPS_PROXY, and the values that an agent has listed.
Strings credentials_in_variables(const Strings& environment);

// A repository's address as git takes it. The parts are still percent-encoded.
struct RepositoryUrl {
  explicit RepositoryUrl(std::string_view text);

  std::string scheme;  // With its `://`. Empty for a path or `host:path`.
  std::string user;    // Empty for ssh, where it is no secret and stays in `place`.
  std::string password;
  std::string place;  // The host and the path.
  std::string query;  // From its `?` or `#`.

  // What may be a credential in it, both as written and decoded.
  Strings credentials() const;
};

// The URL without a password, a query or a user name that may be a token, for showing and storing.
std::string without_credentials(const std::string& url);

// Unlike url_decode(), it leaves a stray `%` as it is, as git does.
std::string percent_decoded(std::string_view text);

}  // namespace covey
