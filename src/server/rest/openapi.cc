#include "server/rest/openapi.h"

#include "base/json.h"
#include "server/queue/request_fields.h"
#include "targets/registry.h"

namespace covey {

const Json& openapi_document() {
  static const Json document = [] {
    Json read = node_to_json(parse_document(
#include "openapi_text.h"
        ));
    read["components"]["schemas"]["Target"] = {{"enum", driver_names()}};
    return read;
  }();
  return document;
}

}  // namespace covey
