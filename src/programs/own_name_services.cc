// A static program that loaded one of the machine's name services, such as sss, would load the
// machine's C library beside its own, and crash. So it keeps to those that are built in.

#include <nss.h>

#include <initializer_list>

namespace {

[[gnu::constructor]] void use_own_name_services() {
  __nss_configure_lookup("hosts", "files dns");
  for (const char* database : {"passwd", "group", "initgroups", "services"})
    __nss_configure_lookup(database, "files");
}

}  // namespace
