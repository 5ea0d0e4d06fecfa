#pragma once

// Who may use a server. Only a token's SHA-256 is stored: it has 256 random bits, so a slow hash
// would add nothing.

#include <optional>
#include <string>

#include "runtime/store/documents.h"
#include "system/os/user.h"

namespace covey {

struct Caller {
  std::string user;
  std::string unix_user;  // Empty: the server's own.
  Strings namespaces;     // Empty: any.
  bool admin = false;

  bool may_change(const std::string& owner) const { return admin || owner == user; }
  bool has_rights_of(const Caller& other) const;
};

// The user who runs the server.
Caller server_owner();

// Whom the caller's jobs run as. Throws HttpError if this server cannot or must not start them.
Account account_for(const Caller& caller);

class Tokens {
 public:
  Tokens(Database& database, std::string home)
      : documents_(database, "token"), home_(std::move(home)) {}

  // Makes $COVEY_HOME/token if there is none, and lets in whatever that file holds.
  void admit_first_token();

  // Returns its description with the `token` itself, which cannot be had again.
  Json issue(const Caller& caller);
  Json list();

  // One token by its id, or all of a user's. Returns how many.
  int revoke(const std::string& id_or_user);

  std::optional<Caller> holder_of(const std::string& digest);

  // Whether this user could still come in with these rights, by any token.
  bool admits(const Caller& caller);

 private:
  Documents documents_;
  std::string home_;
};

}  // namespace covey
