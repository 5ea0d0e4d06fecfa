#pragma once

// One directory that stands for those of several replicas, which share no disk.
//
// A replica is given the collection's files, and hands back what it has changed. Its file replaces
// one that it was given or wrote itself. If another replica has meanwhile written other content
// under the same name, both are kept: the earlier replica of the job has the name, and the other's
// file is NAME.from-REPLICA, with a number if that is taken. All replicas are given the same files,
// as a shared disk would give them, so that no two ranks resume from different checkpoints.
//
// Any thread may call. Failures throw Error.

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "runtime/results/held_saves.h"

namespace covey {

class Collection {
 public:
  // `list` says which of the directory's files belong to it. That of working directories notes
  // in kDeletedList what replicas have deleted of the code, or of the files that the job began
  // with.
  Collection(std::string directory, std::function<FileList()> list, bool is_of_workdirs = false);

  const std::string& directory() const { return directory_; }

  // Reads who wrote what from this file, if it is there, and keeps it there from now on.
  void keep_notes_at(std::string path);

  // What the replica has to be sent. With `is_new` it has nothing yet.
  FileList files_for(const Contributor& who, bool is_new);

  // What has been deleted since it was last sent anything, with the deepest first.
  Strings deleted_for(const Contributor& who);

  // Of what it has deleted, only those files go that nobody but this replica has written.
  void accept(const Contributor& who, const Staging& arrived, const Look& look);

  // From now on a save goes in only whole: see held_saves.h, which has the next four too.
  void hold_saves(std::string notes);
  void await(const Contributor& who);
  void forget_writer(const Contributor& who);
  int64_t moment();
  bool is_holding();
  // The attempt's processes have gone, and their last files are handed in before the next release.
  void end_attempt();
  // Before a process starts, and at the job's end. Returns a remark if a save is left out.
  Strings release();

 private:
  void merge(const Contributor& who, const Staging& arrived, const Strings& deleted);
  void list_deleted(const FileList& arrived, const Strings& deleted) const;
  void settle(const Contributor& who, const std::string& staging, const std::string& path);
  std::string name_apart(const Contributor& who, const std::string& path);
  void forget(const Contributor& who, std::string path);

  void save_notes() const;

  std::string directory_;
  std::string notes_;
  std::function<FileList()> list_;
  bool is_of_workdirs_;
  std::mutex mutex_;
  int64_t version_ = 0;                   // Counts the calls of accept().
  std::map<Contributor, int64_t> given_;  // The version that each has seen.
  // By path: who has handed in the present content, and at which version.
  std::map<std::string, std::map<Contributor, int64_t>> writers_;
  // By path: where a replica's own version goes, until it is given the other.
  std::map<Contributor, std::map<std::string, std::string>> apart_;
  std::set<std::string> directories_;                         // Those that a replica has made.
  std::map<std::string, int64_t, std::greater<>> deletions_;  // By path, the version.
  // What each has deleted, and is given again if that stays in the collection.
  std::map<Contributor, std::set<std::string>> lacking_;
  std::optional<HeldSaves> held_;
  bool has_attempt_ended_ = false;
};

}  // namespace covey
