#pragma once

#include <string>

#include "server/rest/api.h"

namespace covey {

// Stored templates and Submarine's environments: anybody may read one, and its owner change it.
// Failures throw Error.
class NamedDocuments {
 public:
  NamedDocuments(const ApiCall& call, std::string kind);

  // Each has its `name`, `owner` and `updatedAt`, and its `text`.
  Json get(const std::string& name);
  std::vector<Json> all();
  bool has(const std::string& name);
  Json put(const std::string& name, const std::string& text, const Json& more);
  Json remove(const std::string& name);

 private:
  void check_owner(const Json& item) const;

  const ApiCall& call_;
  std::string kind_;
  Documents documents_;
};

// Reads a job file as a template, and stores it.
Json store_template(const ApiCall& call, const std::string& name, const std::string& text);

}  // namespace covey
