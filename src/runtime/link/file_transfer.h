#pragma once

// Files through a gate. One connection takes any number of these, in turn. Failures throw Error.

#include <optional>
#include <string>

#include "base/error.h"
#include "runtime/link/wire.h"
#include "runtime/results/collection.h"
#include "runtime/results/transfer.h"

namespace covey {

// The file appears whole or not at all. Threads may send the same `file` at once.
void put_file(const Fd& gate, int file, const std::string& path);

// `archive` is a snapshot. Its files join those of the directory.
void put_archive(const Fd& gate, int archive, const std::string& directory);

// A directory at the far end whose changes can be fetched.
struct FarDirectory {
  std::string path;
  Scope scope = Scope::kEverything;
  Strings own_neighbours;  // For a working directory: what beside it is Covey's and not the job's.
  // For that of a pod, which also stands for the container's own files: where roles start in it.
  std::optional<Strings> container_starts;
};

// The files join those of the directory, and all that it then holds counts as unchanged. Returns
// remarks on those that a container has no place for.
Strings put_files(const Fd& gate, const FileList& files, const FarDirectory& directory);

// The same for a directory that may be in use. Its own changes are left alone, and still count.
void update_files(const Fd& gate, const FileList& files, const Strings& deleted,
                  const FarDirectory& directory);

// At the far end: all that it now holds counts as unchanged. Returns remarks.
Strings mark_as_delivered(const FarDirectory& directory);

// A directory's contents or one file, as a tar stream. Returns remarks.
Strings get_files(const Fd& gate, const std::string& path, const ByteSink& sink);

// While a job runs, a file that is being written is left for the next time.
enum class Writers : bool { kGone, kRunning };

// Brings what has changed since the last put_files or collect_changes into the collection, and
// syncs it. Returns remarks.
Strings collect_changes(const Fd& gate, const FarDirectory& directory, Writers writers,
                        Collection& collection, const Contributor& who);

// For a collector that has lost its files: all that has changed since put_files counts again.
void rewind_changes(const Fd& gate, const FarDirectory& directory);

// Whether collect_changes would bring a file, asked at the far end.
bool has_uncollected_files(const FarDirectory& directory);

// Calls `work` again, a few times, if a connection breaks.
void with_retries(const std::function<void()>& work);
// The same, with a new connection each time.
void with_gate(const Dial& dial, const std::function<void(const Fd& gate)>& work);

// The gate's side of these, from the first request on. Returns the next request that is for
// something else, or null after one has failed.
Json serve_files(const Fd& visitor, Json request);

}  // namespace covey
