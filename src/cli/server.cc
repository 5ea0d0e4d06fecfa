#include "server/server.h"

#include "base/format.h"
#include "base/json.h"
#include "cli/client/background_server.h"
#include "cli/client/server_client.h"
#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "runtime/store/job_table_file.h"
#include "runtime/store/server_lock.h"
#include "runtime/store/store.h"
#include "server/auth/tokens.h"
#include "system/os/file.h"

namespace covey {
namespace {

class ServerCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"ACTION", &words_,
         "start, stop, status, reset, token create USER, token list or token revoke ID|USER; none "
         "runs it in the foreground"},
        {"--listen", &start_.listen, "Also serve TCP, where every request needs a token",
         "HOST:PORT"},
        {"--tls-cert", &start_.certificate_file, "The certificate chain, in PEM", "FILE"},
        {"--tls-key", &start_.key_file, "Its private key", "FILE"},
        {"--no-tls", &start_.waives_tls, "Serve plain HTTP off loopback"},
        {"--capacity", &start_.options.capacity,
         "In place of what is detected, like cpu=8,memory=32Gi,gpu=4", "AMOUNTS"},
        {"--policy", &start_.options.policy, "fair (the default) or fifo", "NAME"},
        {"--retention", &start_.options.retention,
         "Delete jobs and logs this long after they end (default: forever)", "DURATION"},
        {"--snapshot-limit", &start_.options.snapshot_limit,
         "The largest workdir to accept (default: 256Mi)", "SIZE"},
        {"--unix-user", &unix_user_, "token create: whom its jobs run as (default: USER)", "NAME"},
        {"--namespace", &namespaces_,
         "token create: a namespace that its jobs may name; may be repeated", "NAME"},
        {"--admin", &admin_, "token create: it may change queues, and anybody's jobs"},
        json_argument(&json_)};
  }

  int run() override {
    start_.home = default_home();
    const std::string action = words_.empty()
                                   ? ""
                                   : choose_action("server", words_.front(),
                                                   {"start", "stop", "status", "reset", "token"});
    if (action != "token" && words_.size() > 1)
      throw Error("unexpected argument " + quote(words_[1]));
    if (!action.empty() && action != "start" && start_flags().size() > 1) {
      throw Error(format("{} is for starting a server",
                         start_flags()[1].substr(0, start_flags()[1].find('='))));
    }
    if (action.empty()) serve(start_);
    if (action == "start") start();
    if (action == "stop") stop();
    if (action == "status") status();
    if (action == "reset") reset();
    if (action == "token") token();
    return kExitSuccess;
  }

 private:
  Strings start_flags() const {
    Strings flags{"server"};
    const auto path = [](const std::optional<std::string>& file) {
      return file ? std::optional(absolute_path(*file)) : file;
    };
    for (const auto& [flag, value] : {std::pair("--listen", start_.listen),
                                      {"--tls-cert", path(start_.certificate_file)},
                                      {"--tls-key", path(start_.key_file)},
                                      {"--capacity", start_.options.capacity},
                                      {"--policy", start_.options.policy},
                                      {"--retention", start_.options.retention},
                                      {"--snapshot-limit", start_.options.snapshot_limit}}) {
      if (value) flags.push_back(format("{}={}", flag, *value));
    }
    if (start_.waives_tls) flags.emplace_back("--no-tls");
    return flags;
  }

  void start() const {
    const Strings flags = start_flags();
    if (flags.size() == 1) {
      connect_or_start_server(start_.home);
    } else {
      start_server_in_background(start_.home, flags);
    }
    show(ServerClient::of_store(start_.home, false).call({"GET", "/server"}));
  }

  void reset() const {
    print_remark(
        format("started an empty server.db, and moved what was left of the old one to {0}; the "
               "files of the jobs that it knew stay in {1}/jobs and {1}/outputs",
               reset_job_table(start_.home), start_.home));
  }

  void stop() const {
    if (stop_server(start_.home)) {
      print_remark(format("stopped the server of {}; jobs that are running carry on", start_.home));
    } else if (ServerClient::configured()) {
      throw Error(
          "the server that COVEY_SERVER names can be stopped only on its own machine, with its "
          "COVEY_HOME");
    } else {
      print_remark("no server is running");
    }
  }

  void status() const {
    auto client = ServerClient::configured();
    if (!client && !look_for_server(start_.home).pid)
      throw Error("no server is running", kExitUnavailable);
    show((client ? std::move(*client) : ServerClient::of_store(start_.home, false))
             .call({"GET", "/server"}));
  }

  void show(const Json& server) const {
    if (json_) {
      print_json(server);
      return;
    }
    Strings enforced;
    for (const auto& [resource, is_enforced] : server.at("enforces").items()) {
      if (is_enforced) enforced.push_back(resource);
    }
    const Json& retention = server.at("retentionSeconds");
    std::vector<Strings> facts{
        {"Server:", format("Covey {} on {}, process {}", shown(server, "version"),
                           shown(server, "host"), shown(server, "pid"))},
        {"Addresses:", join(server.at("addresses").get<Strings>(), ", ")},
        {"Capacity:", format_amount(server.at("capacity"), "nothing")},
        {"In use:", format_amount(server.at("used"), "nothing")},
        {"Policy:", shown(server, "policy")},
        {"Enforces:", enforced.empty() ? "no limits (no cgroups)" : join(enforced, ", ")},
        {"Retention:", retention.is_null()
                           ? "forever"
                           : format_duration(std::chrono::duration_cast<Duration>(
                                 std::chrono::duration<double>(retention.get<double>())))},
        {"You:", shown(server, "user") + (server.at("admin") ? " (admin)" : "")}};
    if (server.at("diskIsFull")) facts.push_back({"Disk:", "full; no job is accepted or started"});
    print_data(format_table(facts));
  }

  // Straight in the store: whoever can write there owns the server anyway.
  void token() const {
    const std::string action = choose_action("server token", words_.size() > 1 ? words_[1] : "list",
                                             {"create", "list", "revoke"});
    if (words_.size() > (action == "list" ? 2U : 3U))
      throw Error("unexpected argument " + quote(words_.back()));
    if (action != "list" && words_.size() < 3)
      throw Error(format("say whose: covey server token {} USER", action));
    Store(start_.home).create_home();
    JobTable job_table(start_.home);
    Tokens tokens(job_table.database(), start_.home);
    if (action == "create") issue(tokens);
    if (action == "list") list(tokens.list());
    if (action != "revoke") return;
    const int count = tokens.revoke(words_[2]);
    if (count == 0)
      throw Error(format("no token has the id or the user {}; `covey server token list` shows them",
                         quote(words_[2])));
    print_remark("revoked " + counted(count, "token"));
  }

  void issue(Tokens& tokens) const {
    Caller caller{words_[2], unix_user_.value_or(words_[2]), namespaces_, admin_};
    if (admin_ && !unix_user_ && !find_account(caller.user)) caller.unix_user.clear();
    const Json token = tokens.issue(caller);
    try {
      account_for(caller);
    } catch (const Error& refusal) {
      print_remark(format("warning: {}; this token can look, but not submit", refusal.what()));
    }
    if (json_) {
      print_json(token);
      return;
    }
    print_remark(format("token {} for {}, in {}; it is shown only this once", shown(token, "id"),
                        caller.user, start_.home));
    print_data(shown(token, "token") + "\n");
  }

  void list(const Json& tokens) const {
    std::vector<Strings> rows{{"ID", "USER", "UNIX USER", "NAMESPACES", "ADMIN", "CREATED"}};
    for (const Json& token : tokens) {
      rows.push_back(
          {shown(token, "id"), shown(token, "user"),
           token["unixUser"].get<std::string>().empty() ? "(the server's)"
                                                        : shown(token, "unixUser"),
           token["namespaces"].empty() ? "(any)" : join(token["namespaces"].get<Strings>(), ","),
           token["admin"] ? "yes" : "no", shown(token, "createdAt")});
    }
    print_listing(tokens, rows, json_);
  }

  Strings words_;
  ServerStart start_;
  std::optional<std::string> unix_user_;
  Strings namespaces_;
  bool admin_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kServerCommand{
    "server", "Run the job server, stop it, or manage its tokens",
    "  covey server start --capacity cpu=8,memory=32Gi,gpu=4\n"
    "  covey server --listen 0.0.0.0:8470 --tls-cert cert.pem --tls-key key.pem\n"
    "  covey server token create alice\n"
    "  covey server stop",
    make_command<ServerCommand>};

}  // namespace covey
