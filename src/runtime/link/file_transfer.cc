#include "runtime/link/file_transfer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iterator>

#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "runtime/results/baseline.h"
#include "runtime/results/container_root.h"
#include "runtime/results/file_times.h"
#include "runtime/results/parent_files.h"
#include "system/http/connection.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr size_t kParcelPiece = size_t{256} << 10U;

// A stream is any number of pieces and then a verdict, which has the `problem` if there was one.
ByteSink pieces_to(const Fd& peer) {
  return [&peer](std::string_view piece) { send_frame(peer.get(), {{"type", "piece"}}, piece); };
}

void send_pieces(const Fd& peer, int file) {
  std::string piece;
  for (uint64_t at = 0; read_at(file, at, kParcelPiece, piece), !piece.empty(); at += piece.size())
    pieces_to(peer)(piece);
}

struct StreamEnd {
  Strings remarks;
  // Paths, each with a letter before it and a NUL behind. They need not be text, as JSON's are.
  std::string notes;

  static constexpr char kDeleted = 'd';
  static constexpr char kReplaced = 'r';
  static constexpr char kUnfinished = 'u';  // It was being written, and more than appended to.
  static constexpr char kTorn = 't';        // It changed while it was sent.

  void note(char kind, const std::string& path) { notes += kind + path + '\0'; }
  Strings noted(char kind) const {
    Strings paths;
    for (const std::string& entry : split(notes, '\0')) {
      if (entry.starts_with(kind)) paths.push_back(entry.substr(1));
    }
    return paths;
  }
};

StreamEnd receive_pieces(const Fd& peer, const ByteSink& sink) {
  for (std::string piece;;) {
    const Json header = read_frame(peer.get(), &piece);
    if (header.value("missing", false)) throw NoSuchPath(header.value("problem", ""));
    if (header.contains("problem")) throw Error(header.value("problem", ""));
    if (header.value("type", "") != "piece") return {header.value("unreadable", Strings()), piece};
    if (sink) sink(piece);
  }
}

// False if the work failed.
bool send_verdict(const Fd& peer, const std::function<StreamEnd()>& work) {
  Json verdict{{"type", "done"}};
  StreamEnd end;
  try {
    end = work();
    verdict["unreadable"] = end.remarks;
  } catch (const std::exception& error) {
    verdict["problem"] = error.what();
    verdict["missing"] = dynamic_cast<const NoSuchPath*>(&error) != nullptr;
  }
  send_frame(peer.get(), verdict, end.notes);
  return !verdict.contains("problem");
}

// Returns the far end's remarks.
Strings put(const Fd& gate, Json request, const std::function<void()>& send,
            const Strings& deleted = {}) {
  request["type"] = "put";
  send_frame(gate.get(), request);
  send_verdict(gate, [&] {
    send();
    StreamEnd end;
    for (const std::string& path : deleted) end.note(StreamEnd::kDeleted, path);
    return end;
  });
  return receive_pieces(gate, {}).remarks;
}

Strings put_tree(const Fd& gate, Json request, const FileList& files, const Strings& deleted) {
  request["unpack"] = true;
  Strings unreadable;
  Strings remarks =
      put(gate, request, [&] { unreadable = send_files(files, pieces_to(gate)); }, deleted);
  // A job that started without one of its files might replace that with a worse one.
  if (!unreadable.empty()) throw Error(unreadable.front());
  return remarks;
}

Json request_for(const FarDirectory& directory) {
  return {{"path", directory.path},
          {"workdir", directory.scope != Scope::kEverything},
          {"own", directory.own_neighbours},
          {"container", directory.container_starts}};
}

FarDirectory directory_in(const Json& request) {
  return {request.at("path"),
          request.value("workdir", false) ? Scope::kWorkdir : Scope::kEverything,
          request.value("own", Strings()), request.value("container", std::optional<Strings>())};
}

std::string baseline_beside(const FarDirectory& directory) { return directory.path + ".baseline"; }

// One tree whose changes are fetched: a far directory itself, or the container around it.
struct WatchedTree {
  FarDirectory directory;
  bool is_container = false;

  std::string baseline() const {
    return baseline_beside(directory) + (is_container ? "-of-container" : "");
  }
  FileList list() const {
    return is_container
               ? list_container_root(directory.path, directory.container_starts.value_or(Strings()))
               : list_files(directory.path, directory.scope == Scope::kWorkdir
                                                ? Scope::kFreshWorkdir
                                                : Scope::kFreshEverything);
  }
  std::string collected_as(const std::string& path) const {
    return is_container ? format("{}/{}", kContainerFolder, path) : path;
  }
};

// A baseline is replaced and never rewritten, so a link keeps the one that it was made to.
constexpr const char* kFirstBaseline = ".first";

void link_baselines(const FarDirectory& directory, const std::string& from, const std::string& to) {
  for (const bool is_container : {false, true}) {
    const std::string path = WatchedTree{directory, is_container}.baseline();
    if (!exists(path + from)) continue;
    unlink((path + to).c_str());
    [[maybe_unused]] const int ignored = link((path + from).c_str(), (path + to).c_str());
  }
}

Strings put_delivery(const FarDirectory& directory, const Staging& arrived) {
  const bool has_only_code = directory.scope == Scope::kWorkdir &&
                             !exists(baseline_beside(directory)) &&
                             !list_directory(arrived.path()).empty();
  const Baseline code =
      has_only_code ? Baseline::take(directory.path, directory.scope) : Baseline();
  FileTimes times;
  arrived.commit(times);
  if (has_only_code) times.backdate_code(directory.path, code);
  times.put_in_order();
  return mark_as_delivered(directory);
}

// On a host, that was the code alone.
void backdate_first_delivery(const FarDirectory& directory, const FileTimes& times,
                             Baseline& present) {
  const std::string path = baseline_beside(directory) + kFirstBaseline;
  Baseline code = Baseline::load(path);
  const std::vector<FileEntry> backdated = times.backdate_code(directory.path, code);
  for (const FileEntry& entry : backdated) {
    code.add(entry);
    present.add(entry);
  }
  if (!backdated.empty()) code.save(path);
}

void merge_delivery(const FarDirectory& directory, const Staging& arrived, const Strings& deleted) {
  Baseline baseline = Baseline::load(baseline_beside(directory));
  const auto as_it_is = [&](const std::string& path) {
    return FileEntry{.path = path, .stamp = stamp_of(directory.path + "/" + path)};
  };
  for (const std::string& path : deleted) {
    const std::string full = directory.path + "/" + path;
    if (rmdir(full.c_str()) == 0 || (baseline.has(as_it_is(path)) && unlink(full.c_str()) == 0))
      baseline.forget(path);
  }
  std::vector<FileEntry> entries = list_files(arrived.path()).entries;
  std::erase_if(entries, [&](const FileEntry& entry) {
    const FileEntry here = as_it_is(entry.path);
    const bool is_own = !entry.is_directory() && here.stamp != FileStamp() && !baseline.has(here);
    if (is_own) arrived.drop(entry.path);
    return is_own;
  });
  FileTimes times;
  arrived.commit(times);
  if (directory.scope == Scope::kWorkdir && !entries.empty())
    backdate_first_delivery(directory, times, baseline);
  times.put_in_order();
  for (const FileEntry& entry : entries)
    baseline.add(entry.is_directory() ? entry : as_it_is(entry.path));
  if (directory.scope == Scope::kWorkdir) link_parent_files(directory.path);
  if (!entries.empty() || !deleted.empty()) baseline.save(baseline_beside(directory));
}

// The kernel refuses a read lease while anybody has the file open for writing. Where it has no
// leases, a file has to have been left alone for a while.
bool is_being_written(const std::string& root, const FileEntry& entry) {
  constexpr int64_t kQuietSeconds = 10;
  if (entry.kind != FileEntry::Kind::kFile) return false;
  const Fd file = try_open(root + "/" + entry.path, O_RDONLY | O_NONBLOCK);
  if (fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0) return false;
  return errno == EAGAIN || entry.stamp.changed / 1'000'000'000 > time(nullptr) - kQuietSeconds;
}

bool serve_put(const Fd& visitor, const Json& request) {
  bool is_read = false;
  StreamEnd sent;
  StreamEnd end;
  const auto receive = [&](const ByteSink& sink) {
    std::exception_ptr failure;
    // The sender listens only once it has sent everything, so the rest is taken and dropped.
    is_read = true;
    sent = receive_pieces(visitor, [&](std::string_view piece) {
      try {
        if (!failure) sink(piece);
      } catch (const Error&) {
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  };
  const auto store = [&] {
    const std::string path = request.at("path");
    if (request.value("unpack", false)) {
      const Staging staging(path);
      receive_files(receive, staging.path());
      if (request.value("merge", false)) {
        merge_delivery(directory_in(request), staging, sent.noted(StreamEnd::kDeleted));
        return;
      }
      if (request.contains("workdir")) {
        end.remarks = put_delivery(directory_in(request), staging);
      } else {
        staging.commit();
      }
      return;
    }
    make_directories(parent_of(path));
    const std::string part = path + "." + random_hex(6);
    const Fd file = open_file(part, O_WRONLY | O_CREAT);
    receive([&](std::string_view piece) {
      if (!write_all(file.get(), piece)) throw_errno("cannot write " + path);
    });
    if (rename(part.c_str(), path.c_str()) != 0) throw_errno("cannot write " + path);
  };
  return send_verdict(visitor, [&] {
    try {
      store();
    } catch (const Error&) {
      if (!is_read) receive_pieces(visitor, {});
      throw;
    }
    return end;
  });
}

bool serve_whole(const Fd& visitor, const std::string& path) {
  return send_verdict(visitor, [&] {
    if (!exists(path)) throw NoSuchPath("there is no " + printable(path));
    return StreamEnd{send_files(list_files(path), pieces_to(visitor))};
  });
}

bool serve_changes(const Fd& visitor, const WatchedTree& tree, Writers writers) {
  const FarDirectory& directory = tree.directory;
  (void)signal(SIGIO, SIG_IGN);  // Sent if a writer comes during a lease.
  if (directory.scope == Scope::kWorkdir && writers == Writers::kGone && !tree.is_container)
    gather_parent_files(directory.path, directory.own_neighbours);
  Baseline baseline = Baseline::load(tree.baseline());
  FileList files = tree.list();
  Strings deleted = baseline.missing_from(files);
  // The job's whole directory has been cleared away meanwhile.
  if (!exists(tree.baseline())) deleted.clear();
  files = baseline.changes_in(std::move(files));
  StreamEnd end;
  const auto leave = [&](FileEntry entry) {
    entry.stamp = stamp_of(files.root + "/" + entry.path);
    if (!baseline.has_shorter(entry))
      end.note(StreamEnd::kUnfinished, tree.collected_as(entry.path));
  };
  if (writers == Writers::kRunning) {
    std::erase_if(files.entries, [&](const FileEntry& entry) {
      const bool is_open = is_being_written(files.root, entry);
      if (is_open) leave(entry);
      return is_open || lies_within(entry.path, kSetAsideFolder);
    });
  }
  const bool was_sent = send_verdict(visitor, [&] {
    end.remarks = send_files(files, pieces_to(visitor));
    std::erase_if(files.entries, [&](const FileEntry& entry) {
      const bool is_torn = writers == Writers::kRunning && !entry.is_directory() &&
                           stamp_of(files.root + "/" + entry.path) != entry.stamp;
      if (is_torn) end.note(StreamEnd::kTorn, tree.collected_as(entry.path));
      if (is_torn) leave(entry);
      if (baseline.has_path(entry.path))
        end.note(StreamEnd::kReplaced, tree.collected_as(entry.path));
      return is_torn;
    });
    for (const std::string& path : deleted) end.note(StreamEnd::kDeleted, tree.collected_as(path));
    return end;
  });
  if (!was_sent) return false;
  read_frame(visitor.get());  // They are on the collector's disk.
  for (const FileEntry& entry : files.entries) {
    // One that could not be read is tried again, and remarked on again.
    if (entry.kind != FileEntry::Kind::kFile ||
        access((files.root + "/" + entry.path).c_str(), R_OK) == 0)
      baseline.add(entry);
  }
  for (const std::string& path : deleted) baseline.forget(path);
  try {
    if (!files.entries.empty() || !deleted.empty()) baseline.save(tree.baseline());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the same files are then sent again.
  }
  return send_verdict(visitor, [] { return StreamEnd(); });
}

Strings collect_tree(const Fd& gate, const WatchedTree& tree, Writers writers,
                     Collection& collection, const Contributor& who) {
  const Staging staging(collection.directory());
  const int64_t began = collection.moment();
  Json request = request_for(tree.directory);
  request.update({{"type", "get"},
                  {"changes", true},
                  {"ofContainer", tree.is_container},
                  {"running", writers == Writers::kRunning}});
  send_frame(gate.get(), request);
  StreamEnd end;
  receive_files([&](const ByteSink& sink) { end = receive_pieces(gate, sink); }, staging.path());
  for (const std::string& path : end.noted(StreamEnd::kTorn)) staging.drop(path);
  sync_files(staging.path());
  collection.accept(
      who, staging,
      {end.noted(StreamEnd::kDeleted), end.noted(StreamEnd::kUnfinished),
       end.noted(StreamEnd::kReplaced), writers == Writers::kGone, began, tree.is_container});
  try {
    send_frame(gate.get(), {{"type", "stored"}});
    receive_pieces(gate, {});
  } catch (const ConnectionError&) {  // NOLINT(bugprone-empty-catch): the files are here.
  }
  return end.remarks;
}

}  // namespace

Strings mark_as_delivered(const FarDirectory& directory) {
  Strings remarks;
  if (directory.scope == Scope::kWorkdir) link_parent_files(directory.path);
  if (directory.container_starts) {
    if (const Strings places = restore_container_root(directory.path); !places.empty()) {
      remarks.push_back(
          format("starts without the earlier files of {}, since its container is read-only there, "
                 "has a volume there, or runs as another user",
                 some_of(places)));
    }
    // Not Baseline::take, which may touch files, and so copy them out of the image's layers.
    const WatchedTree container{directory, true};
    Baseline baseline;
    for (const FileEntry& entry : container.list().entries) baseline.add(entry);
    baseline.save(container.baseline());
  }
  Baseline::take(directory.path, directory.scope).save(baseline_beside(directory));
  link_baselines(directory, "", kFirstBaseline);
  return remarks;
}

void put_file(const Fd& gate, int file, const std::string& path) {
  put(gate, {{"path", path}}, [&] { send_pieces(gate, file); });
}

void put_archive(const Fd& gate, int archive, const std::string& directory) {
  put(gate, {{"path", directory}, {"unpack", true}}, [&] { send_pieces(gate, archive); });
}

Strings put_files(const Fd& gate, const FileList& files, const FarDirectory& directory) {
  return put_tree(gate, request_for(directory), files, {});
}

void update_files(const Fd& gate, const FileList& files, const Strings& deleted,
                  const FarDirectory& directory) {
  Json request = request_for(directory);
  request["merge"] = true;
  put_tree(gate, request, files, deleted);
}

Strings get_files(const Fd& gate, const std::string& path, const ByteSink& sink) {
  send_frame(gate.get(), {{"type", "get"}, {"path", path}});
  return receive_pieces(gate, sink).remarks;
}

Strings collect_changes(const Fd& gate, const FarDirectory& directory, Writers writers,
                        Collection& collection, const Contributor& who) {
  Strings remarks = collect_tree(gate, {directory}, writers, collection, who);
  if (directory.container_starts) {
    std::ranges::move(collect_tree(gate, {directory, true}, writers, collection, who),
                      std::back_inserter(remarks));
  }
  return remarks;
}

void rewind_changes(const Fd& gate, const FarDirectory& directory) {
  Json request = request_for(directory);
  request.update({{"type", "get"}, {"rewind", true}});
  send_frame(gate.get(), request);
  receive_pieces(gate, [](std::string_view) {});
}

bool has_uncollected_files(const FarDirectory& directory) {
  return Baseline::load(baseline_beside(directory))
      .changes_in(list_files(directory.path, directory.scope))
      .has_files();
}

void with_gate(const Dial& dial, const std::function<void(const Fd& gate)>& work) {
  with_retries([&] { work(dial()); });
}

void with_retries(const std::function<void()>& work) {
  constexpr int kMostTries = 6;
  Backoff pause(std::chrono::milliseconds(200), std::chrono::seconds(4));
  for (int tries = 1;; ++tries, pause.sleep()) {
    try {
      work();
      return;
    } catch (const Error& error) {
      const bool may_pass = dynamic_cast<const ConnectionError*>(&error) != nullptr ||
                            error.exit_code() == kExitUnavailable;
      if (!may_pass || tries == kMostTries) throw;
    }
  }
}

Json serve_files(const Fd& visitor, Json request) {
  for (; request["type"] == "put" || request["type"] == "get";
       request = read_frame(visitor.get())) {
    const auto writers = request.value("running", false) ? Writers::kRunning : Writers::kGone;
    const auto rewind = [&] {
      link_baselines(directory_in(request), kFirstBaseline, "");
      return StreamEnd();
    };
    const bool worked =
        request["type"] == "put"         ? serve_put(visitor, request)
        : request.value("rewind", false) ? send_verdict(visitor, rewind)
        : request.value("changes", false)
            ? serve_changes(visitor, {directory_in(request), request.value("ofContainer", false)},
                            writers)
            : serve_whole(visitor, request.at("path"));
    if (!worked) return {};
  }
  return request;
}

}  // namespace covey
