#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "job/formats/load.h"

namespace covey {
namespace {

class TemplateCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"ACTION", &action_, "list (the default), save, show or delete"},
            {"NAME", &name_, "The template"},
            {"FILE", &file_, "For save: a job file with parameters"},
            json_argument(&json_)};
  }

  int run() override {
    const std::string action =
        choose_action("template", action_.value_or("list"), {"list", "save", "show", "delete"});
    if (name_.value_or("").empty() != (action == "list") ||
        file_.has_value() != (action == "save")) {
      throw Error(format("write it like: covey template {}{}{}", action,
                         action == "list" ? "" : " NAME", action == "save" ? " FILE" : ""));
    }
    const std::string body = file_ ? read_input(*file_).bytes : "";
    const auto jobs = open_jobs();
    if (action == "list") {
      list(jobs->server().call({"GET", "/templates"}).at("templates"));
      return kExitSuccess;
    }
    const char* method = action == "save" ? "PUT" : (action == "show" ? "GET" : "DELETE");
    const Json stored = jobs->server().call({method, "/templates/" + url_encode(*name_), body});
    if (json_) print_json(stored);
    if (!json_ && action == "show") print_data(stored.value("text", ""));
    if (action == "save")
      print_remark(format("saved; `covey submit --template {}` runs it", shown(stored, "name")));
    return kExitSuccess;
  }

 private:
  void list(const Json& templates) const {
    std::vector<Strings> rows{{"NAME", "OWNER", "PARAMETERS"}};
    for (const Json& item : templates) {
      Strings parameters;
      for (const Json& parameter : item["parameters"]) {
        parameters.push_back(shown(parameter, "name") + (parameter["default"].is_null()
                                                             ? ""
                                                             : "=" + shown(parameter, "default")));
      }
      rows.push_back({shown(item, "name"), shown(item, "owner"), join(parameters, " ")});
    }
    print_listing(templates, rows, json_);
  }

  std::optional<std::string> action_;
  std::optional<std::string> name_;
  std::optional<std::string> file_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kTemplateCommand{"template",
                                    "Keep job files on the server, for anybody to submit",
                                    "  covey template save finetune job.yaml\n"
                                    "  covey template list\n"
                                    "  covey submit --template finetune --set lr=0.01",
                                    make_command<TemplateCommand>};

}  // namespace covey
