#include "base/json.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "job/frameworks/registry.h"
#include "server/queue/request_fields.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr const char* kSchemaText =
#include "schema_text.h"
    ;

class SchemaCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override { return {{"--json", &json_, "It is JSON anyway"}}; }

  int run() override {
    Json schema = node_to_json(parse_document(kSchemaText));
    schema["definitions"]["framework"]["enum"] = framework_names();
    Json& target = schema["properties"]["target"]["anyOf"];
    for (const Driver* driver : all_drivers()) {
      target[0]["enum"].push_back(driver->name());
      Json options = driver->options_schema();
      options["type"] = {{"const", driver->name()}};
      target.push_back(
          {{"type", "object"}, {"required", Strings{"type"}}, {"properties", options}});
    }
    print_data(dump(schema, 2) + "\n");
    return kExitSuccess;
  }

 private:
  bool json_ = false;
};

}  // namespace

const CommandEntry kSchemaCommand{"schema", "Print the JSON Schema of a job file, for editors",
                                  "  covey schema > covey.schema.json",
                                  make_command<SchemaCommand>};

}  // namespace covey
