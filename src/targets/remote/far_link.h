#pragma once

// The user's machine's way to a job on a far host. Failures throw Error.

#include "runtime/link/feed.h"
#include "runtime/link/file_exchange.h"
#include "targets/driver.h"
#include "targets/remote/session.h"
#include "targets/remote/streams.h"

namespace covey {

// What a later deputy has to know.
struct FarNote {
  SshSettings ssh;
  std::string command;     // See far_start.h.
  bool is_deputy = false;  // What that command is.
  std::string name;        // Of the job's directory on the hosts.
  std::string output;      // On this machine.
  Strings hosts;
  Strings lost;
  Strings unsaved;   // They have files that the head lacks. In the order of `hosts`.
  std::string head;  // It has the supervisor. Empty once nothing is left there.
  std::string path;  // Of the job's directory there.
  bool has_collection = false;
  bool has_files = false;  // Those that the job starts with have got there.
  int start = 0;
  std::string terms;  // The target's own, as JSON.

  // Without `lost`.
  Strings voters() const;
};

class FarLink {
 public:
  // The session has opened the job's directory, at `path`.
  FarLink(std::unique_ptr<Session> session, const JobDir& dir, FarNote note, std::string path);

  // Null if the host no longer has the job. On any but the head, this ends the job's processes.
  static std::shared_ptr<FarLink> reopen(const std::string& host, const JobDir& dir,
                                         const FarNote& note, Attendant& attendant);

  // One of far_start.h's requests, from any thread.
  Json ask(Json request);
  Fd open_feed(const FeedPlace& from) const;

  void send_files() const;
  // From any thread. Returns remarks.
  Strings collect(Writers writers);
  // The second host's copy of the head's collection. False if this is not that host.
  bool collect_copy();
  // The host's own files, where the head has not collected them.
  Strings collect_unsaved();

  void close() const { streams_.close(); }
  // For a ConnectionError of the methods above.
  std::string explain(const Error& error) const { return session_->complaint(error.what()); }

 private:
  std::unique_ptr<Session> session_;
  FarNote note_;
  std::string path_;
  Streams streams_;
  FileExchange files_;
  std::mutex asking_;
  std::mutex collecting_;
  Fd control_;
  bool has_copy_ = false;
};

// Fetches from the note's `unsaved` hosts, clears them but for the head, and takes them off the
// list. `head` may be null. Returns what is wrong with the others.
Troubles fetch_unsaved(const JobDir& dir, FarNote& note, const std::shared_ptr<FarLink>& head,
                       Attendant& attendant);

// The job has ended here, and the note's head or `unsaved` hosts may still have some of it.
void note_far_leftovers(const JobDir& dir, const FarNote& note);
void clear_far_leftovers(const JobDir& dir, LeftOutput output);

// A job's deputy listens here, fetches the latest files for each visitor, and tells it what went
// wrong.
std::string collector_of(const JobDir& dir);
void refresh_far_files(const JobDir& dir);

std::string id_of(const JobDir& dir);

void to_json(Json& json, const FarNote& value);
void from_json(const Json& json, FarNote& value);

}  // namespace covey
