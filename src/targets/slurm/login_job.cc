#include "targets/slurm/login_job.h"

#include "base/format.h"
#include "targets/remote/far_job.h"
#include "targets/remote/roster.h"
#include "targets/slurm/login_node.h"
#include "targets/slurm/node_job.h"
#include "targets/slurm/request.h"

namespace covey {
namespace {

void sign_in_at_login(Roster& login, const SlurmOptions& options, Attendant& attendant) {
  login.push_back({options.login});
  login.require([&](Member& host) {
    host.session = std::make_unique<Session>(host.name, options.ssh, attendant);
    host.facts =
        host.session->ask({{"type", "survey"}, {"survey", SurveyRequest{.is_login = true}}});
  });
}

std::string call_at_login(Session& session, const char* verb, const Json& input) {
  std::string bytes;
  Json::to_msgpack(input, bytes);
  return session.ask({{"type", "call"}, {"words", Strings{kSlurmCommand, verb}}}, bytes)
      .at("output");
}

class LoginJob final : public FarJob {
 public:
  LoginJob(JobRequest request, SlurmOptions options, Diagnostics& diagnostics)
      : FarJob(std::move(request), diagnostics), options_(std::move(options)) {
    if (options_.container == ImageRunner::kPyxis && options_.executable.empty()) {
      diagnostics.error(place_of_option(request_.job, "container"),
                        "Pyxis needs a whole Covey on the cluster",
                        "install one there, and name it as `executable`");
    }
    request_for_job(gang().job, options_, diagnostics);
    for (const char* key : {"login", "sshOptions", "sharedDir", "executable"})
      request_.job.target.options.erase(key);
  }

  std::unique_ptr<Site> preview() override {
    return preview_on(NodeLayout::imagined(gang().job), options_.interface);
  }

  Json rendered(Strings& /*notes*/) override {
    throw Error(format("the script has the cluster's paths, so convert it on {}", options_.login));
  }

  void verify() override {
    if (!request_.options.queued) send_job();
  }

 private:
  void send_job() {
    Attendant attendant(request_.id);
    if (hosts_.empty()) {
      sign_in_at_login(hosts_, options_, attendant);
      hosts_.front().presence = hosts_.front().session->ask({{"type", "open"}, {"name", name_}});
    }
    if (has_sent_code_ || shipment() == nullptr) return;
    Session& session = *hosts_.front().session;
    send_code({&session}, attendant);
    call_at_login(session, "verify", order_for({hosts_.front().presence.path}));
  }

  FarNote first_note() const override { return {options_.ssh, kSlurmCommand, true}; }

  FarHooks hooks() override {
    return {[this](FarNote& note) {
      send_job();
      Member& host = hosts_.front();
      host.session->ask({{"type", "commit"}});
      note.head = host.name;
      note.path = host.presence.path;
      return FarLaunch{std::move(host.session), order_for({note.path})};
    }};
  }

  SlurmOptions options_;
};

}  // namespace

std::unique_ptr<PreparedJob> prepare_login_job(JobRequest request, Diagnostics& diagnostics) {
  Diagnostics reported_before;
  SlurmOptions options = read_slurm_options(request.job, reported_before);
  return std::make_unique<LoginJob>(std::move(request), std::move(options), diagnostics);
}

Finding examine_login(const std::string& topic, const Job& job) {
  Diagnostics reported_before;
  const SlurmOptions options = read_slurm_options(job, reported_before);
  try {
    Attendant attendant("doctor");
    Roster login;
    sign_in_at_login(login, options, attendant);
    const Json found =
        Json::parse(call_at_login(*login.front().session, "examine", options.partition));
    const Health health =
        enum_named<Health>(found.at(0).get<std::string>()).value_or(Health::kBroken);
    return {topic, health == Health::kAbsent ? Health::kBroken : health,
            format("{}: {}", options.login, found.at(1).get<std::string>()), found.at(2)};
  } catch (const Error& error) {
    return {topic, Health::kBroken, error.what(),
            format("see whether `ssh {} sinfo` works", options.login)};
  }
}

}  // namespace covey
