#pragma once

// `covey __host DIRECTORY`: the far end of a Session. It ends with the session.
//
// Each request has one answer, which has a `problem` if it failed.
//
//   survey   a SurveyRequest, for HostFacts
//   open     makes the directory of the job `name`, or with `existing` finds it, for a Presence
//   code     a Shipment
//   keep     starts a standing keeper, for its KeeperReport
//   reach    tries the gates in `peers`, for `problems`
//   call     runs this program with `words` and the payload as input, for its `output`
//   commit   from now on the directory and the keeper outlast the session
//   stop     ends the keeper, and takes back what has not been committed
//   streams  has no answer, and turns the session into Streams
//
// A stream is for files, for the feed, or for the requests of far_start.h.

#include "base/json_fwd.h"
#include "base/text.h"

namespace covey {

// What a host has of a job.
struct Presence {
  std::string path;       // Empty if it has no directory for it.
  std::string disk;       // Hosts that share the directory have the same.
  bool is_owner = false;  // It has made the directory.
  bool has_keeper = false;
  bool has_collection = false;
  int attempt = 0;  // The last that had replicas here.
};

int serve_session(const std::string& root);

void to_json(Json& json, const Presence& value);
void from_json(const Json& json, Presence& value);

}  // namespace covey
