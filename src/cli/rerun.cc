#include "base/format.h"
#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/submitter.h"
#include "runtime/store/provenance.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

class RerunCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_),
            {"--current-code", &takes_current_code_,
             "Run the code that is in its directory now, with the same spec"},
            json_argument(&json_)};
  }

  int run() override {
    const auto jobs = open_jobs();
    const std::string path = "/jobs/" + url_encode(jobs->resolve(job_));
    ServerClient& server = jobs->server();
    const Json origin = server.call({"GET", path + "/origin"});
    // Variables and secrets were not kept, but for those that say where its programs are.
    Json changes{{"environment", environment_json()}};
    changes["environment"].update(origin.at("environment"));
    Job place{.directory = origin.at("directory")};
    Strings left_out{default_home()};
    for (const Json& file : origin.at("secretFiles")) {
      place.env.push_back({"SECRET", file, EnvSource::kFromFile});
      left_out.push_back(place.absolute(file));
    }
    Diagnostics found;
    for (const auto& [reference, value] : read_secrets(place, found))
      changes["files"][reference.second] = value;
    throw_if_errors(found);
    if (takes_current_code_) {
      changes["currentCode"] = true;
      for (const Json& output : origin.at("outputs")) left_out.push_back(place.absolute(output));
      take_current_code(server, origin, left_out, changes);
    }
    try {
      announce_submitted(
          server.call(
              {"POST", path + "/rerun", dump(changes), {{"Idempotency-Key", random_hex(16)}}}),
          json_);
    } catch (const HttpError& refusal) {
      // Trying later would not help, as it does for the server's other conflicts.
      if (contains(refusal.what(), "--current-code")) throw Error(refusal.what());
      throw;
    }
    return kExitSuccess;
  }

 private:
  static void take_current_code(ServerClient& server, const Json& origin, const Strings& left_out,
                                Json& changes) {
    const Json& root = origin.at("snapshotOf");
    if (root.is_string() && !is_directory(root))
      throw Error(format("its code was in {}, which is not here; submit the job or the call anew",
                         shown(origin, "snapshotOf")));
    if (root.is_string()) {
      changes["leftOut"] = Json::array();
      send_snapshot(server, server.call({"GET", "/server"}).at("snapshotLimit"), root, left_out,
                    changes);
    }
    if (const auto git = look_at_git(root.is_string() ? root : origin.at("directory")))
      changes["git"] = {{"commit", git->commit}, {"dirty", git->is_dirty}};
  }

  std::string job_;
  bool takes_current_code_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kRerunCommand{
    "rerun", "Submit a job again with the same code, or go on with a pipeline that failed",
    "  covey rerun last\n"
    "  covey rerun nightly --current-code     # after mending the step that failed",
    make_command<RerunCommand>};

}  // namespace covey
