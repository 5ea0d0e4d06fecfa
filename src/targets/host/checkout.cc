#include "targets/host/checkout.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <utility>

#include "base/format.h"
#include "base/sha256.h"
#include "base/utf8.h"
#include "runtime/agent/masker.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr const char* kLoginHelper = R"(!f() { printf "password=%s\n" "$COVEY_GIT_PASSWORD"; }; f)";

// Returns the URL for git's command line, where every user of the machine can read it. Its user and
// password go into `environment`, and are given to that server alone.
std::string hide_login(const std::string& address, Strings& environment) {
  const RepositoryUrl url(address);
  const bool is_http = lower(url.scheme) == "http://" || lower(url.scheme) == "https://";
  if (!is_http || (url.user.empty() && url.password.empty())) return address;
  const std::string server = url.scheme + url.place.substr(0, url.place.find('/'));
  // This is how `git -c` passes settings on.
  std::string settings = get_env("GIT_CONFIG_PARAMETERS").value_or("");
  const auto set = [&](std::string_view key, std::string_view value) {
    const std::string setting = format("credential.{}.{}={}", server, key, value);
    settings += format("{}'{}'", settings.empty() ? "" : " ", replace_all(setting, "'", "'\\''"));
  };
  set("username", percent_decoded(url.user));
  // With a name alone, the user's own helpers go first. Failing those, the name is a token.
  if (!url.password.empty()) set("helper", "");
  set("helper", kLoginHelper);
  std::erase_if(environment, [](const std::string& entry) {
    return entry.starts_with("GIT_CONFIG_PARAMETERS=") || entry.starts_with("COVEY_GIT_PASSWORD=");
  });
  environment.push_back("GIT_CONFIG_PARAMETERS=" + settings);
  environment.push_back("COVEY_GIT_PASSWORD=" + percent_decoded(url.password));
  return url.scheme + url.place + url.query;
}

// The first line of what git said, which may quote the URL, or what the server was sent.
std::string complaint_of_git(std::string_view errors, const std::string& address) {
  const RepositoryUrl url(address);
  Strings secrets = credentials_in_variables(current_environment());
  std::ranges::move(url.credentials(), std::back_inserter(secrets));
  std::string text = replace_all(trim(errors), address, without_credentials(address));
  if (!url.query.empty()) text = replace_all(text, url.place + url.query, url.place);
  text = mask_secrets(text, forms_of_secrets(secrets));
  return printable(text.substr(0, text.find('\n')));
}

}  // namespace

void drop_git_credentials(Job& job) {
  if (!job.code) return;
  const std::string url = std::exchange(job.code->url, without_credentials(job.code->url));
  const Strings credentials = RepositoryUrl(url).credentials();
  const auto hide = [](std::string& value) {
    const std::string bare = without_credentials(value);
    value = contains(value, "://") && bare != value ? bare : std::string(kMask);
  };
  for (auto& [name, value] : job.params) {
    const auto is_held = [&text = value](const std::string& part) {
      return contains(text, part) || (!is_commonplace(text) && contains(part, text));
    };
    if (!contains(url, value) || std::ranges::none_of(credentials, is_held)) continue;
    hide(value);
    if (!job.sweep) continue;
    for (SweepParam& swept : job.sweep->params) {
      if (swept.name == name) std::ranges::for_each(swept.values, hide);
    }
  }
}

void check_out(const GitCode& code, const std::string& base, const std::string& directory,
               const std::string& commits) {
  Strings environment = current_environment();
  // Inside a git hook, these would point every command at the user's own repository.
  std::erase_if(environment, [](const std::string& entry) {
    return entry.starts_with("GIT_DIR=") || entry.starts_with("GIT_WORK_TREE=") ||
           entry.starts_with("GIT_INDEX_FILE=");
  });
  environment.insert(environment.begin(), "GIT_TERMINAL_PROMPT=0");
  const bool is_relative = !code.url.starts_with('/') && is_directory(base + "/" + code.url);
  const std::string url = is_relative ? base + "/" + code.url : code.url;
  const std::string argument = hide_login(url, environment);
  std::string ref = code.ref.empty() ? "HEAD" : code.ref;
  const auto git = [&](Strings arguments) {
    arguments.insert(arguments.begin(), "git");
    const Captured result = capture({arguments, environment, directory}, {},
                                    {std::chrono::minutes(30), size_t{16} << 20U});
    if (result.status.ok()) return std::string(trim(result.output));
    throw Error(format("cannot fetch {} of {}: {}", quote(ref), quote(without_credentials(url)),
                       complaint_of_git(result.errors, url)));
  };
  make_directories(directory);
  git({"init", "--quiet"});
  const auto fetch = [&] { git({"fetch", "--quiet", "--depth=1", "--", argument, ref}); };
  const std::string note = commits + "/" + sha256_of(without_credentials(url) + "\n" + ref);
  const std::optional<std::string> noted = commits.empty() ? std::nullopt : try_read_link(note);
  ref = noted.value_or(ref);
  fetch();
  if (!commits.empty() && !noted) {
    // A link is made with its content in one step, so exactly one of those who try at once wins.
    const std::string commit = git({"rev-parse", "FETCH_HEAD^{commit}"});
    if (symlink(commit.c_str(), note.c_str()) != 0 && errno != EEXIST)
      throw_errno("cannot write " + note);
    sync_path(commits);
    ref = try_read_link(note).value_or(commit);
    if (ref != commit) fetch();
  }
  git({"checkout", "--quiet", "FETCH_HEAD"});
  // It has the URL, with its query.
  remove_tree(directory + "/.git/FETCH_HEAD");
}

}  // namespace covey
