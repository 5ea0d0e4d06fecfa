#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/time.h"
#include "runtime/store/database.h"

namespace covey {

struct IndexRow {
  std::string id;
  std::string name;
  Instant created;
  std::string summary;  // JSON, once the job has ended.
};

// Finds jobs quickly. It is only a cache of the job directories: when it is missing or damaged it
// is made again from them, and when it cannot be written it lives in memory. It is never
// synced, so after each start of the machine it is compared with the directories.
class Index {
 public:
  using Scan = std::function<std::vector<IndexRow>()>;
  Index(std::string path, Scan scan);

  void put(const IndexRow& row);
  void remove(const std::string& id);

  // Newest first, from just after `after`.
  std::vector<IndexRow> page(const IndexRow* after, int size);
  std::vector<IndexRow> newest_named(const std::string& name);
  Strings ids_starting_with(const std::string& prefix, int most);

 private:
  void open(const std::string& path);
  void recover();
  std::vector<IndexRow> query(const char* sql, const Strings& arguments);

  std::string path_;
  Scan scan_;
  std::optional<Database> database_;
};

}  // namespace covey
