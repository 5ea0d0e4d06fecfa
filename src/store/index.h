#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/time.h"

struct sqlite3;

namespace covey {

struct IndexRow {
  std::string id;
  std::string name;
  Instant created;
  std::string summary;  // JSON, once the job has ended.
};

// Finds jobs quickly. It is only a cache of the job directories: when it is missing or damaged it
// is made again from them, and when it cannot be written it lives in memory.
class Index {
 public:
  using Scan = std::function<std::vector<IndexRow>()>;
  Index(std::string path, Scan scan);

  void put(const IndexRow& row);
  void remove(const std::string& id);

  // Newest first, from just after `after`.
  std::vector<IndexRow> page(const IndexRow* after, int size);
  std::optional<std::string> newest_named(const std::string& name);
  Strings ids_starting_with(const std::string& prefix, int most);

 private:
  struct Close {
    void operator()(sqlite3* database) const;
  };

  void open(const std::string& path);
  void recover();
  std::vector<IndexRow> execute(const char* sql, const Strings& arguments = {});
  std::vector<IndexRow> query(const char* sql, const Strings& arguments);

  std::string path_;
  Scan scan_;
  std::unique_ptr<sqlite3, Close> database_;
};

}  // namespace covey
