#include "server/rest/openapi.h"

#include "base/json.h"
#include "server/rest/request_fields.h"

namespace covey {

const Json& openapi_document() {
  static const Json document = node_to_json(parse_document(
#include "openapi_text.h"
      ));
  return document;
}

}  // namespace covey
