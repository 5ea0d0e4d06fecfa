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

class DamagedDatabase : public DatabaseError {
 public:
  DamagedDatabase(const std::string& path, const std::string& how)
      : DatabaseError(path + " is damaged (" + how + kAdvice, false) {}

  // The message without its advice.
  std::string finding() const {
    const std::string message = what();
    return message.substr(0, message.rfind(kAdvice) + 1);
  }

 private:
  static constexpr const char* kAdvice = "); `covey doctor` says what to do";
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

  // The same, and on the disk before any reader sees it. Later commits do not wait for the disk.
  void transact_synced(const std::function<void()>& work);

  // Calls `create` unless some process has done so already, and returns the schema's version.
  int build_once(const std::function<void()>& create);

  // 0 until build_once() has run.
  int version();

  // Throws DamagedDatabase unless the file itself starts as a database does. SQLite may look only
  // at its log, and later write that into whatever the file is.
  void verify_header();
  // Reads the whole file, and throws DamagedDatabase unless it is sound.
  void verify();
  // Throws DamagedDatabase. The file is then left as it is when the connection closes.
  [[noreturn]] void report_damage(const std::string& how) const;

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
