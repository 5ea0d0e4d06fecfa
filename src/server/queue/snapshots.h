#pragma once

#include <cstdint>
#include <ctime>
#include <mutex>
#include <set>
#include <string>

#include "base/text.h"
#include "system/http/exchange.h"

namespace covey {

// Uploaded archives. Each user has their own, so that knowing a digest gives nobody another's code.
//
// One that no stored job has is a cache. It goes after a day, or sooner when room is short, unless
// a submission is on its way: it is held, or was asked for in the last minute and not held since.
class Snapshots {
 public:
  // Keeps a snapshot while a submission is read and stored.
  class Hold {
   public:
    Hold(const Snapshots& snapshots, std::string name);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

   private:
    const Snapshots& snapshots_;
    std::string name_;
  };

  Snapshots(const std::string& home, int64_t limit)
      : home_(home), directory_(home + "/snapshots"), limit_(limit) {}

  // Relative to the directory. Throws HttpError if `digest` is none.
  static std::string name_for(const std::string& user, const std::string& digest);
  std::string path_of(const std::string& name) const { return directory_ + "/" + name; }

  // Counts as asking for it. False if it is not here.
  bool renew(const std::string& name) const;

  // Checks the request's body and stores it durably.
  void receive(const std::string& name, Exchange& exchange) const;

  // Holds nothing if `digest` is none.
  Hold hold(const std::string& user, const std::string& digest) const;

  // If room is short, removes unused ones, the oldest first, until it is not. False if it still is.
  bool make_room() const;

  // Removes unused ones that have not been asked for in a day.
  void collect() const;

 private:
  // The oldest first. The caller has the lock.
  Strings unused_for(time_t seconds) const;

  std::string home_;
  std::string directory_;
  int64_t limit_;
  mutable std::mutex mutex_;
  mutable std::multiset<std::string> held_;
};

}  // namespace covey
