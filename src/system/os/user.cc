#include "system/os/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

#include "system/os/capture.h"
#include "system/os/fd.h"
#include "system/os/system.h"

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

// A static program sees only /etc/passwd, and a cluster's users are mostly in LDAP.
std::optional<Account> own_account_by_getent() {
  const auto lines = is_static_program()
                         ? ask_program({"getent", "passwd", std::to_string(geteuid())})
                         : std::nullopt;
  const Strings fields = lines && !lines->empty() ? split(lines->front(), ':') : Strings();
  if (fields.size() != 7) return std::nullopt;
  return Account{fields[0], geteuid(), getegid(), fields[5]};
}

}  // namespace

std::optional<Account> find_account(const std::string& name) {
  return look_up(getpwnam_r, name.c_str());
}

std::optional<Account> find_account(uid_t uid) { return look_up(getpwuid_r, uid); }

Account own_account() {
  const std::optional<Account> listed = look_up(getpwuid_r, geteuid());
  return (listed ? listed : own_account_by_getent())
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
