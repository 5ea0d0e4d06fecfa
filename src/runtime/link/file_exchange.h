#pragma once

// Machines that share no disk have a job's files collected from them, and given to those that come
// later. The same goes between a supervisor's machine and the user's.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/link/file_transfer.h"

namespace covey {

// They cannot be read here or stored there, and trying again will not change that.
class UndeliverableFiles : public Error {
 public:
  using Error::Error;
};

// Any thread may call. Failures throw Error.
class FileExchange {
 public:
  // Pairs a directory here with one there. `list` says which of the files here belong to the job.
  void add(FarDirectory there, const std::string& here, std::function<FileList()> list = {});
  // The same files here, with other directories there.
  FileExchange redirected(std::span<const FarDirectory> there) const;
  // For a supervisor: who wrote what is then kept in this directory, for its successor.
  void keep_notes_in(const std::string& directory) const;

  // For a supervisor too. collection.h describes these.
  void hold_saves(const std::string& notes_directory) const;
  void await(const Contributor& who) const;
  void forget_writer(const Contributor& who) const;
  bool is_holding() const;
  void end_attempt() const;
  Strings release() const;

  bool empty() const { return pairs_.empty(); }

  // With `is_new` the other side has none of them yet. Returns remarks.
  Strings deliver(const Fd& gate, const Contributor& who, bool is_new) const;
  // The same where the files may be in use, and with those that have been deleted.
  void update(const Fd& gate, const Contributor& who, bool is_new) const;

  // Returns remarks.
  Strings collect(const Fd& gate, const Contributor& who, Writers writers) const;
  // Once the writers are gone, this tries again if a connection breaks.
  Strings collect(const Dial& dial, const Contributor& who, Writers writers) const;
  void rewind(const Fd& gate) const;

 private:
  std::vector<std::pair<FarDirectory, std::shared_ptr<Collection>>> pairs_;
};

// How long to wait before collecting again from a job that runs: soon at first, and never so soon
// that most of the time goes into it.
Duration next_collection_pause(Duration last_pause, Duration last_collection);

}  // namespace covey
