#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace covey {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;
};

std::optional<Account> find_account(const std::string& name);
std::optional<Account> find_account(uid_t uid);

// Made up from the user id if the system has no entry for it, as in many containers.
Account own_account();

// Gives up root for good, and takes the account's groups. Throws Error.
void become_user(const Account& account);

// While it lives, this thread of a root process opens files with another user's rights. It is for
// directories which that user can fill with links. For any other process it does nothing.
class FileIdentity {
 public:
  FileIdentity(uid_t uid, gid_t gid);
  FileIdentity(const FileIdentity&) = delete;
  FileIdentity& operator=(const FileIdentity&) = delete;
  ~FileIdentity();

 private:
  bool changed_;
};

}  // namespace covey
