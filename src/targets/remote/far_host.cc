#include "targets/remote/far_host.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/version.h"
#include "runtime/link/feed.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/nodes/in_parallel.h"
#include "targets/nodes/standing_keeper.h"
#include "targets/remote/far_start.h"
#include "targets/remote/shipment.h"
#include "targets/remote/streams.h"
#include "targets/remote/survey.h"

namespace covey {

COVEY_JSON_MEMBERS(Presence, path, disk, is_owner, has_keeper, has_collection, attempt)

namespace {

bool is_older_than(const std::string& path, std::chrono::seconds age) {
  return time(nullptr) - stamp_of(path).modified / 1'000'000'000 > age.count();
}

// A host that was cut off is left with a job's directory. One that has results is never removed.
void clear_old_jobs_and_programs(const std::string& root) {
  std::set<std::string> used{own_executable()};
  for (const std::string& name : list_directory(root + "/jobs")) {
    const NodeDir dir{format("{}/jobs/{}", root, name)};
    const auto has_start = [](const std::string& file) { return file.starts_with("start-"); };
    if (is_older_than(dir.path, std::chrono::weeks(1)) && !dir.has_collection() &&
        std::ranges::none_of(list_directory(dir.path + "/files"), has_start) &&
        std::ranges::none_of(dir.areas(), has_uncollected_files))
      dir.remove(true);
    used.insert(try_read_link(dir.program()).value_or(""));
  }
  for (const std::string& name : list_directory(root + "/programs")) {
    const std::string path = absolute_path(format("{}/programs/{}", root, name));
    if (used.contains(path)) {
      utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    } else if (is_older_than(path, std::chrono::days(1))) {
      unlink(path.c_str());
    }
  }
}

Json answer_of(const std::function<Json()>& work) {
  try {
    return work();
  } catch (const ConnectionError&) {
    throw;
  } catch (const std::exception& error) {
    return {{"problem", error.what()}};
  }
}

void serve_stream(const NodeDir& dir, const Fd& stream) {
  try {
    Json request = read_frame(stream.get());
    if (request["type"] == "feed") {
      serve_feed(stream, request, dir.supervisor(request.at("start")));
    } else if (request["type"] == "put" || request["type"] == "get") {
      serve_files(stream, request);
    } else {
      FarStart start(dir);
      for (std::string unlimited;; request = read_frame(stream.get(), &unlimited))
        send_frame(stream.get(), answer_of([&] { return start.serve(request); }));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the other end sees it close.
  }
}

class FarHost {
 public:
  explicit FarHost(std::string root) : root_(std::move(root)) {}

  void run() {
    write_all(STDOUT_FILENO, format("\n{}{}\n", kReadyMark, version()));
    try {
      for (std::string payload;;) {
        const Json request = read_frame(STDIN_FILENO, &payload);
        if (request.at("type") == "streams") {
          serve_streams(request.at("patience"));
          return;
        }
        send_frame(STDOUT_FILENO, answer_of([&] { return serve(request, payload); }));
      }
    } catch (const ConnectionError&) {
      if (keeper_ || is_provisional_) take_back();
    }
  }

 private:
  void take_back() {
    // Another session's keeper may be that of the same machine under another name.
    if (keeper_ || !is_provisional_) stop_standing_keeper(dir_);
    keeper_.reset();
    if (std::exchange(is_provisional_, false)) dir_.remove(is_owner_);
  }

  Json serve(const Json& request, const std::string& payload) {
    const std::string type = request.at("type");
    if (type == "survey") {
      // A job that waits for GPUs is surveyed again.
      replace_environment(environment_);
      return survey_host(request.at("survey"), root_);
    }
    if (type == "open") return open(request.at("name"), request.value("existing", false));
    if (type == "keep") return keep(request);
    if (type == "reach") return reach(request.at("peers"));
    if (type == "call") return call(request.at("words"), payload);
    if (type == "code") {
      receive_shipment(
          root_, dir_.job().code(), request.at("project"), payload, STDIN_FILENO,
          [](const Strings& missing) { send_frame(STDOUT_FILENO, {{"missing", missing}}); });
      for (const FarDirectory& area : dir_.areas()) mark_as_delivered(area);
      clear_old_objects(root_);
    } else if (type == "commit") {
      is_provisional_ = false;
      keeper_.reset();
    } else if (type == "stop") {
      take_back();
    }
    return Json::object();
  }

  Presence open(const std::string& name, bool is_existing) {
    dir_ = {format("{}/jobs/{}", root_, name)};
    const std::string disk = dir_.path + "/files/disk";
    if (!is_existing) {
      clear_old_jobs_and_programs(root_);
      make_directories(dir_.path, 0700);
      is_provisional_ = true;
      for (const FarDirectory& area : dir_.areas()) make_directories(area.path);
      // Of hosts with one home, only the first can make the link.
      is_owner_ = symlink(random_hex(8).c_str(), disk.c_str()) == 0;
      if (is_owner_ ? symlink(own_executable().c_str(), dir_.program().c_str()) != 0
                    : errno != EEXIST)
        throw_errno("cannot write to " + dir_.path);
    }
    Presence presence{.disk = try_read_link(disk).value_or(""), .is_owner = is_owner_};
    if (presence.disk.empty()) return presence;
    presence.path = dir_.path;
    presence.has_keeper = has_standing_keeper(dir_);
    presence.has_collection = dir_.has_collection();
    for (const std::string& file : list_directory(dir_.path + "/files"))
      presence.attempt =
          std::max(presence.attempt, static_cast<int>(parse_integer(file).value_or(0)));
    return presence;
  }

  Json keep(const Json& request) {
    const std::string alias = dir_.alias().path;
    if (request.at("path") == alias && symlink(dir_.path.c_str(), alias.c_str()) != 0) {
      struct stat link{};
      if (errno != EEXIST || lstat(alias.c_str(), &link) != 0 || link.st_uid != geteuid())
        throw_errno("cannot make the link " + alias);
    }
    KeeperReport report;
    std::tie(report, keeper_) = start_standing_keeper(dir_, request.at("order"));
    return report;
  }

  static Json reach(const Strings& peers) {
    return {{"problems", in_parallel(peers.size(), [&](size_t index) {
               connect_tcp(parse_host_port(peers[index]).value(), std::chrono::seconds(5));
             })}};
  }

  static Json call(Strings words, const std::string& input) {
    words.insert(words.begin(), own_executable());
    const Captured result = capture({std::move(words), current_environment()}, input,
                                    {std::chrono::minutes(10), size_t{1} << 20U});
    if (result.status.ok()) return {{"output", result.output}};
    const std::string_view said = trim(result.errors);
    return {{"problem", said.substr(said.starts_with("covey: ") ? 7 : 0)},
            {"code", result.status.shell_code()}};
  }

  void serve_streams(Duration patience) const {
    const Streams streams(Fd(STDIN_FILENO), Fd(STDOUT_FILENO), patience,
                          [dir = dir_](const Fd& stream) { serve_stream(dir, stream); });
    streams.await_end();
    FarStart::leave(dir_);
    _exit(kExitSuccess);  // Its threads may be anywhere.
  }

  std::string root_;
  Strings environment_ = current_environment();
  NodeDir dir_;
  Fd keeper_;  // It waits for a supervisor for as long as this is open.
  bool is_provisional_ = false;
  bool is_owner_ = false;
};

}  // namespace

int serve_session(const std::string& root) {
  FarHost(root).run();
  return kExitSuccess;
}

}  // namespace covey
