#pragma once

// A request's JSON and its query are read like a spec, so that their errors read alike.

#include <string>

#include "base/json_fwd.h"
#include "job/spec/field.h"
#include "system/http/exchange.h"

namespace covey {

class InvalidInput : public HttpError {
 public:
  explicit InvalidInput(const Diagnostics& diagnostics);
  const std::vector<Diagnostic>& problems() const { return problems_; }

 private:
  std::vector<Diagnostic> problems_;
};

void refuse_if_invalid(const Diagnostics& diagnostics);

// A map. Empty text is an empty one. Throws HttpError.
Node parse_json_object(std::string_view text);

// One JSON or YAML document.
Node parse_document(const std::string& text);

// Puts the query's keys into a map. `set`, `sweep` and `label` may be repeated, as in `set=lr=0.1`,
// and become maps themselves.
void add_query(const Exchange& exchange, Node& query);

}  // namespace covey
