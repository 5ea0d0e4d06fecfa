#pragma once

// Keeps a save out of a collection until all of it is there, so that a lost disk never leaves
// one checkpoint with the shards of two steps.
//
// Shards are told by their names: a *family* is the paths that differ only in their numbers, and it
// is *sharded* if it has several paths and several writers. From a change of such a family on, all
// changes are held until every writer has been looked at again, and nothing was found. So they are
// while a file that the collection has is being written anew. A new family waits for one look at
// every writer, which shows whether it is sharded.
//
// Three things are no part of a save, and delay none: what is appended to a file, a file that stays
// open, and a family that changes at every look. If that family is sharded, all that changes at
// its pace stays held, but for saves that have a folder each: those go in one by one, when whole.

#include <functional>
#include <map>
#include <set>

#include "runtime/results/contribution.h"
#include "runtime/results/staging.h"

namespace covey {

class HeldSaves {
 public:
  using Merge = std::function<void(const Contributor&, const Staging&, const Strings& deleted)>;

  // `merge` takes files into the collection at `directory`. A successor goes on from `notes`.
  HeldSaves(std::string directory, std::string notes, Merge merge);

  // Of a file that the collection has already.
  void note_owner(const std::string& path, int order);
  // Until its last look, nothing that is held goes in without a look at it.
  void await(const Contributor& who) { writers_[who]; }
  void forget(const Contributor& who) { writers_.erase(who); }

  int64_t moment() const { return moment_; }
  bool is_holding() const { return !held_.empty(); }

  // Merges these files or holds them, and merges what is now known to be whole.
  void take(const Contributor& who, const Staging& arrived, const Look& look);
  void merge_all();

  struct SetAside {
    std::string folder;  // In the collection.
    std::map<Contributor, Strings> paths;
  };
  // For when no process is left, so that a writer that is still awaited is lost. Whatever may lack
  // its part then stays out of the collection for good.
  SetAside end_attempt();

 private:
  struct Family {
    std::string first_path;
    bool has_several_paths = false;
    std::set<int> owners;
    bool is_rewritten = false;

    bool is_sharded() const { return has_several_paths && owners.size() > 1; }
  };
  struct Writer {
    int64_t last_look = 0;
    std::map<std::string, int> changing;  // By family, for how many looks in a row.
    std::map<std::string, int> open;      // The same by path.
    bool is_rewriting = false;
  };
  // By path, the moment of its change. That is 0 for what is no part of a save.
  using Changes = std::map<std::string, int64_t>;

  struct SaveFolder {
    std::set<int> missing;  // The writers that have nothing in it.
    bool is_at_rest = true;
  };

  std::string folder() const;
  std::string folder_of(const Contributor& who) const;
  std::string last_version(const Contributor& who, const std::string& path) const;
  bool is_sharded(const std::string& path) const;
  std::set<std::string> restless_families() const;
  bool note_unfinished(const Contributor& who, const Strings& paths, const Writer& last,
                       Writer& next);
  std::map<std::string, SaveFolder> kinds_of_folders(const std::set<std::string>& shards) const;
  std::map<std::string, bool> judge_folders(const std::set<std::string>& shards, int64_t horizon);
  void merge_whole();
  void merge_where(const std::function<bool(const std::string& path, int64_t moment)>& is_due);
  void save_notes() const;

  std::string directory_;
  std::string notes_;
  Merge merge_;
  int64_t moment_ = 0;
  int64_t in_doubt_since_ = 0;  // Set while files are held only for a new family's sake.
  int number_ = 0;              // Of the folder that has the held files.
  std::map<std::string, Family> families_;
  std::map<std::string, int64_t> active_;  // By family, the moment of its last change.
  std::map<Contributor, Writer> writers_;
  std::map<Contributor, Changes> held_;
  std::map<Contributor, std::set<std::string>> deleted_;  // Those of them that are no files.
  // The folders that have gone in one by one. Only the older ones may be deleted meanwhile.
  std::set<std::string> newest_folders_;
  std::set<std::string> older_folders_;
};

}  // namespace covey
