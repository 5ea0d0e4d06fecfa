#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/version.h"
#include "cli/checkup.h"
#include "cli/client/server_client.h"
#include "cli/profiles.h"
#include "runtime/store/server_lock.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/registry.h"

namespace covey {
namespace {

Finding examine_server() {
  try {
    std::optional<ServerClient> client = ServerClient::configured();
    if (!client && !look_for_server(default_home()).pid)
      return {"server", Health::kAbsent, "none is running",
              "`covey submit` and `covey ui` start one"};
    if (!client) client = ServerClient::of_store(default_home(), false);
    client->set_patience({});
    client->set_answer_patience(std::chrono::seconds(10));
    const Json server = client->call({"GET", "/server"});
    const std::string text = format("Covey {} on {}, where you are {}", server.value("version", ""),
                                    server.value("host", ""), server.value("user", ""));
    if (server.value("diskIsFull", false))
      return {"server", Health::kBroken, "its disk is full", "`covey rm` makes room"};
    if (server["version"] == version()) return {"server", Health::kOk, text};
    return {"server", Health::kWarning, text,
            format("this is Covey {}; restart the server to upgrade it", version())};
  } catch (const Error& error) {
    return {"server", Health::kBroken, error.what(),
            get_env("COVEY_SERVER")
                ? "check COVEY_SERVER, COVEY_TOKEN and COVEY_CA_FILE"
                : "`covey server stop` ends it, and the next `covey submit` starts another"};
  }
}

Finding examine_target(const std::string& name) {
  Diagnostics diagnostics;
  Job job;
  aim_at(job, name, {}, diagnostics);
  check_target(job, diagnostics);
  for (const Diagnostic& found : diagnostics.sorted()) {
    if (found.severity != Severity::kError) continue;
    return {name, Health::kBroken, split(render(found, false), '\n').front(),
            found.hint.empty() ? "mend " + config_path() : found.hint};
  }
  return driver_named(job.target.type).examine(name, job);
}

}  // namespace

std::vector<Finding> examine_connections() {
  std::vector<Finding> findings{examine_server()};
  try {
    for (const std::string& name : target_names()) {
      if (!capabilities_of(name).uses_this_machine) findings.push_back(examine_target(name));
    }
  } catch (const Error& error) {
    findings.push_back(
        {"profiles", Health::kBroken, error.what(), "mend it, or unset COVEY_CONFIG"});
  }
  return findings;
}

}  // namespace covey
