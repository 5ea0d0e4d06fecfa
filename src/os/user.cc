#include "os/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

#include "os/fd.h"
#include "os/system.h"

namespace covey {
namespace {

template <typename Key, typename Lookup>
std::optional<Account> look_up(Lookup lookup, Key key) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(size_t{16} << 10U);
  if (lookup(key, &entry, buffer.data(), buffer.size(), &found) != 0 || found == nullptr) {
    return std::nullopt;
  }
  return Account{entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir};
}

}  // namespace

std::optional<Account> find_account(const std::string& name) {
  return look_up(getpwnam_r, name.c_str());
}

Account own_account() {
  return look_up(getpwuid_r, geteuid())
      .value_or(Account{"uid-" + std::to_string(geteuid()), geteuid(), getegid(),
                        get_env("HOME").value_or("/")});
}

void become_user(const Account& account) {
  if (initgroups(account.name.c_str(), account.gid) != 0 ||
      setresgid(account.gid, account.gid, account.gid) != 0 ||
      setresuid(account.uid, account.uid, account.uid) != 0) {
    throw_errno("cannot become user " + account.name);
  }
}

FileIdentity::FileIdentity(uid_t uid, gid_t gid) : changed_(uid != 0 && geteuid() == 0) {
  if (!changed_) return;
  // For good, since root needs no groups. The C library's call would interrupt every thread.
  syscall(SYS_setgroups, 0, nullptr);
  setfsgid(gid);
  setfsuid(uid);
}

FileIdentity::~FileIdentity() {
  if (!changed_) return;
  setfsuid(0);
  setfsgid(getegid());
}

}  // namespace covey
