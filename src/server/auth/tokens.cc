#include "server/auth/tokens.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "job/spec/diagnostics.h"
#include "system/http/message.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr const char* kFirstTokenId = "first";
constexpr size_t kTokenBytes = 32;

std::string new_token() { return "covey_" + random_hex(kTokenBytes); }

Json token_json(const std::string& id, const Caller& caller) {
  return {{"id", id},
          {"user", caller.user},
          {"unixUser", caller.unix_user},
          {"namespaces", caller.namespaces},
          {"admin", caller.admin},
          {"createdAt", format_instant(now())}};
}

Caller holder_in(const Json& token) {
  return {token.at("user"), token.at("unixUser"), token.at("namespaces"), token.at("admin")};
}

const Account& server_account() {
  static const Account account = own_account();
  return account;
}

}  // namespace

bool Caller::has_rights_of(const Caller& other) const {
  const auto may_use = [this](const std::string& name) {
    return std::ranges::count(namespaces, name) > 0;
  };
  return user == other.user && unix_user == other.unix_user && (admin || !other.admin) &&
         (namespaces.empty() ||
          (!other.namespaces.empty() && std::ranges::all_of(other.namespaces, may_use)));
}

Caller server_owner() { return {.user = server_account().name, .admin = true}; }

Account account_for(const Caller& caller) {
  if (caller.unix_user.empty() && caller.admin) return server_account();
  const auto refusal = [&](const std::string& why) {
    return HttpError(403, format("the jobs of {} run as Unix user {}, {}", caller.user,
                                 quote(caller.unix_user), why));
  };
  const std::optional<Account> account = find_account(caller.unix_user);
  if (!account) throw refusal("which does not exist on the server's machine");
  const bool is_own = account->uid == geteuid();
  if (is_own && !caller.admin) throw refusal("which is the server's own; only an admin's may");
  if (!is_own && geteuid() != 0)
    throw refusal("and a server that is not root cannot become another user");
  return *account;
}

void Tokens::admit_first_token() {
  const std::string path = home_ + "/token";
  if (!exists(path)) {
    write_file(path, new_token() + "\n");
    sync_path(path);
  }
  // One that was put there by hand. Jobs of other users can pass through the directory.
  chmod(path.c_str(), 0600);
  const std::string token(trim(read_file(path)));
  if (token.size() < kTokenBytes / 2)
    throw Error(path + " is too short for a token; remove it to get a new one");
  const std::string digest = sha256_of(token);
  for (const auto& [name, known] : documents_.all()) {
    if (known["id"] == kFirstTokenId && name != digest) documents_.remove(name);
  }
  if (!documents_.get(digest)) documents_.put(digest, token_json(kFirstTokenId, server_owner()));
}

Json Tokens::issue(const Caller& caller) {
  check_plain_name("user", caller.user);
  const std::string token = new_token();
  Json json = token_json(random_hex(4), caller);
  documents_.put(sha256_of(token), json);
  sync_job_table(home_);
  json["token"] = token;
  return json;
}

Json Tokens::list() {
  std::vector<Json> tokens;
  for (auto& [digest, token] : documents_.all()) tokens.push_back(std::move(token));
  std::ranges::sort(tokens, {}, [](const Json& token) { return token.value("createdAt", ""); });
  return tokens;
}

int Tokens::revoke(const std::string& id_or_user) {
  int count = 0;
  for (const auto& [digest, token] : documents_.all()) {
    if (token["id"] != id_or_user && token["user"] != id_or_user) continue;
    if (token["id"] == kFirstTokenId) remove_tree(home_ + "/token");
    documents_.remove(digest);
    ++count;
  }
  sync_job_table(home_);
  return count;
}

std::optional<Caller> Tokens::holder_of(const std::string& digest) {
  const std::optional<Json> known = documents_.get(digest);
  return known ? std::optional(holder_in(*known)) : std::nullopt;
}

bool Tokens::admits(const Caller& caller) {
  return server_owner().has_rights_of(caller) ||
         std::ranges::any_of(documents_.all(), [&](const auto& token) {
           return holder_in(token.second).has_rights_of(caller);
         });
}

}  // namespace covey
