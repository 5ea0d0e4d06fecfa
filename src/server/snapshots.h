#pragma once

#include <set>
#include <string>

#include "http/exchange.h"

namespace covey {

// Uploaded archives. Each user has their own, so that knowing a digest gives nobody another's code.
class Snapshots {
 public:
  Snapshots(const std::string& home, int64_t limit)
      : directory_(home + "/snapshots"), limit_(limit) {}

  // Relative to the directory. Throws HttpError if `digest` is none.
  static std::string name_for(const std::string& user, const std::string& digest);
  std::string path_of(const std::string& name) const { return directory_ + "/" + name; }

  // False if it is not here. If it is, it stays for another day at least.
  bool renew(const std::string& name) const;

  // Checks the request's body and stores it durably.
  void receive(const std::string& name, Exchange& exchange) const;

  // Removes those that are not `in_use` and have not been asked for in a day.
  void collect(const std::set<std::string>& in_use) const;

 private:
  std::string directory_;
  int64_t limit_;
};

}  // namespace covey
