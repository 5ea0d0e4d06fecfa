#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "targets/registry.h"

namespace covey {
namespace {

class QueueCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"ACTION", &action_, "list (the default), create, set, close, open or delete"},
            {"NAME", &name_, "The queue"},
            {"--weight", &weight_,
             "Its part of what is contended, relative to the others' (default: 1)", "N"},
            {"--guarantee", &guarantee_,
             "What it can always take back, like gpu=2; `none` for nothing", "AMOUNTS"},
            {"--ceiling,--capacity", &ceiling_,
             "The most that it may hold, like gpu=4; `none` for no limit", "AMOUNTS"},
            {"--time-slicing", &time_slicing_,
             "Whether a backlog may preempt resumable jobs that have run for hours (default: on)",
             "on|off"},
            {"--priority-scope", &priority_scope_,
             "Whose jobs a priority can pass or preempt (default: the same owner's)", "owner|all"},
            {"--target", &target_,
             "Where its jobs run, by default the first of: " + driver_names_in_words(), "TARGET"},
            json_argument(&json_)};
  }

  int run() override {
    const std::string action = choose_action("queue", action_.value_or("list"),
                                             {"list", "create", "set", "close", "open", "delete"});
    if (action != "list" && name_.value_or("").empty())
      throw Error(format("say which: covey queue {} NAME", action));
    Json body = changes();
    if (action != "create" && action != "set" && !body.empty())
      throw Error("a queue's settings are for create and set");
    if (action == "set" && body.empty())
      throw Error(
          "say what to change: --weight, --guarantee, --ceiling, --target, --time-slicing or "
          "--priority-scope");
    const auto jobs = open_jobs();
    ServerClient& server = jobs->server();
    const std::string path = "/queues/" + url_encode(name_.value_or(""));
    if (action == "list") {
      show(name_ ? Json::array({server.call({"GET", path})})
                 : server.call({"GET", "/queues"}).at("queues"));
      return kExitSuccess;
    }
    if (action == "close" || action == "open") body["state"] = action == "open" ? "open" : "closed";
    if (action == "create") body["name"] = *name_;
    const Json queue = action == "delete"   ? server.call({"DELETE", path})
                       : action == "create" ? server.call({"POST", "/queues", dump(body)})
                                            : server.call({"PATCH", path, dump(body)});
    if (json_) {
      print_json(queue);
    } else if (action != "delete") {
      show(Json::array({queue}));
    }
    return kExitSuccess;
  }

 private:
  Json changes() const {
    Json body = Json::object();
    for (const auto& [key, value] : {std::pair("weight", weight_),
                                     {"guarantee", guarantee_},
                                     {"ceiling", ceiling_},
                                     {"timeSlicing", time_slicing_},
                                     {"priorityScope", priority_scope_},
                                     {"target", target_}}) {
      if (value) body[key] = *value == "none" ? Json::object() : Json(*value);
    }
    return body;
  }

  void show(const Json& queues) const {
    std::vector<Strings> rows{{"NAME", "STATE", "TARGET", "WEIGHT", "GUARANTEE", "CEILING", "USED",
                               "RUNNING", "WAITING"}};
    for (const Json& queue : queues) {
      rows.push_back({shown(queue, "name"), shown(queue, "state"), shown(queue, "target"),
                      format("{:g}", queue.value("weight", 1.0)),
                      format_amount(queue["guarantee"], "-"),
                      format_amount(queue["ceiling"], "-", true), format_amount(queue["used"], "-"),
                      shown(queue, "running"), shown(queue, "waiting")});
    }
    print_listing(queues, rows, json_);
  }

  std::optional<std::string> action_;
  std::optional<std::string> name_;
  std::optional<std::string> weight_;
  std::optional<std::string> guarantee_;
  std::optional<std::string> ceiling_;
  std::optional<std::string> target_;
  std::optional<std::string> time_slicing_;
  std::optional<std::string> priority_scope_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kQueueCommand{"queue", "List, create and change the server's queues",
                                 "  covey queue list\n"
                                 "  covey queue create research --weight 3 --guarantee gpu=2\n"
                                 "  covey queue set research --ceiling gpu=6\n"
                                 "  covey queue close research",
                                 make_command<QueueCommand>};

}  // namespace covey
