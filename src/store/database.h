#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/text.h"

struct sqlite3;
struct sqlite3_stmt;

namespace covey {

class DatabaseError : public Error {
 public:
  DatabaseError(const std::string& message, bool disk_is_full)
      : Error(message, kExitUnavailable), disk_is_full_(disk_is_full) {}

  bool disk_is_full() const { return disk_is_full_; }

 private:
  bool disk_is_full_;
};

// A SQLite connection, for one thread at a time. Arguments and columns travel as text, which a
// column's type turns into numbers. Failures throw DatabaseError.
class Database {
 public:
  explicit Database(std::string path);

  std::vector<Strings> run(const std::string& sql, const Strings& arguments = {});
  void each_row(const std::string& sql, const Strings& arguments,
                const std::function<void(Strings& row)>& visit);

  // All that `work` writes, or none of it.
  void transact(const std::function<void()>& work);

  // Calls `create` unless some process has done so already, and returns the schema's version.
  int build_once(const std::function<void()>& create);

  // The -wal and -shm files then outlast the last connection: a full disk cannot make them again.
  void keep_side_files();

 private:
  struct Close {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  [[noreturn]] void fail(int result) const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
  std::unordered_map<std::string, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace covey
