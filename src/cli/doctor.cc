#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/checkup.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace covey {
namespace {

class DoctorCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override { return {json_argument(&json_)}; }

  int run() override {
    std::vector<Finding> findings = examine_machine();
    std::ranges::move(examine_connections(), std::back_inserter(findings));
    Json items = Json::array();
    std::vector<Strings> rows{{"TOPIC", "STATE", "FINDING"}};
    for (const auto& [topic, health, message, advice] : findings) {
      items.push_back(
          {{"topic", topic}, {"state", name_of(health)}, {"message", message}, {"advice", advice}});
      rows.push_back({printable(topic), std::string(name_of(health)),
                      printable(replace_all(message, "\n", " "))});
      if (!advice.empty()) rows.push_back({"", "", "-> " + printable(advice)});
    }
    print_listing(items, rows, json_);
    return std::ranges::count(findings, Health::kBroken, &Finding::health) > 0 ? kExitUnavailable
                                                                               : kExitSuccess;
  }

 private:
  bool json_ = false;
};

}  // namespace

const CommandEntry kDoctorCommand{"doctor",
                                  "Say what works on this machine, and how to mend what does not",
                                  "  covey doctor\n"
                                  "  covey doctor --json",
                                  make_command<DoctorCommand>};

}  // namespace covey
