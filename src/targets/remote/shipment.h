#pragma once

// A job's code on its way to hosts, which keep files by their content. Failures throw Error.

#include "system/archives/inventory.h"
#include "targets/remote/session.h"

namespace covey {

class Shipment {
 public:
  // A host keeps the files of the latest shipment of each `project`.
  Shipment(const Inventory& inventory, const std::string& project);

  int archive() const { return archive_.get(); }
  int64_t bytes() const { return bytes_; }

  struct Sent {
    int64_t files = 0;
    int64_t bytes = 0;
  };
  // Fills the job's working directory there. Threads may send at once.
  Sent send(Session& session, Attendant& attendant) const;

 private:
  Fd archive_;
  int64_t bytes_;
  std::string project_;
  std::string manifest_;
  std::map<std::string, std::pair<std::string, int64_t>> files_;  // By digest, a path and the size.
};

// The host's side. `root` has objects/ and snapshots/. Calls `ask` once with the digests that are
// missing, if any, and then reads those files from `input`.
void receive_shipment(const std::string& root, const std::string& directory,
                      const std::string& project, const std::string& manifest, int input,
                      const std::function<void(const Strings& missing)>& ask);

// Removes the objects of projects that have not run for a week, and of earlier shipments.
void clear_old_objects(const std::string& root);

}  // namespace covey
