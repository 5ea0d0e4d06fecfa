#include "targets/local/checkout.h"

#include "base/format.h"
#include "base/utf8.h"
#include "os/capture.h"
#include "os/file.h"
#include "os/system.h"

namespace covey {

std::string without_credentials(const std::string& url) {
  const size_t scheme = url.find("://");
  if (scheme == std::string::npos || !url.starts_with("http")) return url;
  const size_t at = url.substr(0, url.find('/', scheme + 3)).rfind('@');
  return at == std::string::npos ? url : url.substr(0, scheme + 3) + url.substr(at + 1);
}

void check_out(const GitCode& code, const std::string& base, const std::string& directory) {
  Strings environment = current_environment();
  // Inside a git hook, these would point every command at the user's own repository.
  std::erase_if(environment, [](const std::string& entry) {
    return entry.starts_with("GIT_DIR=") || entry.starts_with("GIT_WORK_TREE=") ||
           entry.starts_with("GIT_INDEX_FILE=");
  });
  environment.insert(environment.begin(), "GIT_TERMINAL_PROMPT=0");
  const bool is_relative = !code.url.starts_with('/') && is_directory(base + "/" + code.url);
  const std::string url = is_relative ? base + "/" + code.url : code.url;
  const std::string ref = code.ref.empty() ? "HEAD" : code.ref;
  const auto git = [&](Strings arguments) {
    arguments.insert(arguments.begin(), "git");
    const Captured result = capture({arguments, environment, directory}, {},
                                    {std::chrono::minutes(30), size_t{16} << 20U});
    if (result.status.ok()) return;
    const std::string errors = replace_all(trim(result.errors), url, without_credentials(url));
    throw Error(format("cannot fetch {} of {}: {}", quote(ref), quote(without_credentials(url)),
                       printable(errors.substr(0, errors.find('\n')))));
  };
  make_directories(directory);
  git({"init", "--quiet"});
  git({"fetch", "--quiet", "--depth=1", "--", url, ref});
  git({"checkout", "--quiet", "FETCH_HEAD"});
}

}  // namespace covey
