#include "targets/driver.h"

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"

namespace covey {

Json PreparedJob::rendered(Strings& /*notes*/) {
  throw Error("this target has no files of its own to write");
}

std::unique_ptr<Target> PreparedJob::make_target(EventLoop& /*loop*/,
                                                 TargetListener& /*listener*/) {
  throw Error("this target does not run on this machine", kExitFault);
}

void Driver::resume(Supervision /*supervision*/, const Json& /*note*/) const {
  throw Error(format("a job on {} has no deputy", name()), kExitFault);
}

Json schema_of_options(std::initializer_list<std::pair<const char*, const char*>> options) {
  Json properties = Json::object();
  for (const auto& [name, types] : options) properties[name] = {{"type", split(types, ' ')}};
  return properties;
}

}  // namespace covey
