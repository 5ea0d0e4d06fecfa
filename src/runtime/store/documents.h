#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "runtime/store/database.h"

namespace covey {

// JSON objects of one kind in the job table, by name: queues, tokens, templates and settings.
class Documents {
 public:
  Documents(Database& database, std::string kind) : database_(database), kind_(std::move(kind)) {}

  std::optional<Json> get(const std::string& name);
  std::vector<std::pair<std::string, Json>> all();
  void put(const std::string& name, const Json& body);
  void remove(const std::string& name);

 private:
  Database& database_;
  std::string kind_;
};

// Waits until all that was committed to the job table in `home` is on the disk. Threads that call
// this at one time share the wait.
void sync_job_table(const std::string& home);

// For queues, templates and users. Throws Error.
void check_plain_name(std::string_view what, const std::string& name);

}  // namespace covey
