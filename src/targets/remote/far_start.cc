#include "targets/remote/far_start.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/format.h"
#include "base/json.h"
#include "runtime/link/feed.h"
#include "runtime/link/wire.h"
#include "runtime/protocol/control_messages.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/nodes/standing_keeper.h"
#include "targets/nodes/standing_nodes.h"

namespace covey {
namespace {

constexpr int kControlFd = 3;
constexpr int kPresenceFd = 4;

// Not a lock, which a cluster's file system may lack.
std::string presence_of(const NodeDir& dir) { return "@covey/start/" + dir.name(); }
// Names the machine that has the deputy, since login nodes share their files.
std::string deputys_host_file(const NodeDir& dir) { return dir.path + "/files/deputy-host"; }
std::string charter_file(const JobDir& dir) { return dir.path + "/files/charter"; }

// The state of a job whose process has gone without a last word.
void mark_as_gone(const JobDir& dir) {
  make_directories(dir.logs(), 0700);
  mark_feed_over(dir, {.phase = Phase::kRunning});
}

}  // namespace

Json FarStart::serve(const Json& request) {
  const JobDir start = dir_.supervisor(request.at("start"));
  if (request.at("type") == "clear") {
    if (process_ != 0 && request.at("isDeputy") == true) wait_for(std::exchange(process_, 0));
    stop_standing_keeper(dir_);
    // This may be another host, which shares the directory with the supervisor's.
    dir_.remove(request.at("isHead") == true || !exists(start.path));
    return Json::object();
  }
  if (request.at("type") == "offerCopy") {
    dir_.offer_copy();
    return Json::object();
  }
  if (request.at("type") == "start") {
    make_directories(start.logs(), 0700);
    make_directories(parent_of(start.deputy()), 0700);
    write_file(charter_file(start), dump(request.at("charter")));
    if (!Journal(start).checkpoint(request.at("state")))
      throw_errno("cannot write " + start.journal());
    launch(request, "carry");
    return Json::object();
  }
  if (process_ != 0 && try_reap(process_)) process_ = 0;
  if (request.at("isDeputy") == true && exists(charter_file(start))) {
    keep_deputy(request);
  } else if (try_listen(presence_of(dir_)) && !is_feed_over(start)) {
    mark_as_gone(start);
  }
  if (const Strings known = request.at("known"); !known.empty())
    write_file(known_losses_file(start), join(known, "\n"));
  const auto names_in = [](const std::string& file) {
    return split(trim(try_read_file(file).value_or("")), '\n');
  };
  return {{"lost", names_in(lost_nodes_file(start))},
          {"unsaved", names_in(unsaved_nodes_file(start))}};
}

void FarStart::keep_deputy(const Json& request) {
  const JobDir start = dir_.supervisor(request.at("start"));
  const std::string claim = deputys_host_file(dir_);
  const std::string holder = try_read_file(claim).value_or(host_name());
  const std::chrono::seconds age(time(nullptr) - stamp_of(claim).modified / 1'000'000'000);
  if (holder != host_name() && age < 2 * request.at("patience").get<Duration>())
    throw Error(format("an earlier session on {} still follows the job", holder));
  if (is_feed_over(start)) return;
  write_file(claim, host_name());
  if (process_ != 0) return;
  // That of a session which has yet to notice that its user has left.
  if (const Fd earlier = try_connect(presence_of(dir_)); earlier && is_own_user(earlier)) {
    if (const pid_t session = peer_process(earlier.get()); session > 0) kill(session, SIGKILL);
    pollfd gone{earlier.get(), POLLRDHUP, 0};
    poll(&gone, 1, 5000);
  }
  launch(request, "resume");
  // It answers once it has caught up.
  const Fd deputy = try_connect(start.control());
  std::string wire;
  append_frame(wire, encode_request(FollowPhases{}));
  if (pollfd answer{deputy.get(), POLLIN, 0}; write_all(deputy.get(), wire)) poll(&answer, 1, 4000);
}

void FarStart::launch(const Json& request, const char* verb) {
  const JobDir start = dir_.supervisor(request.at("start"));
  const Fd presence = try_listen(presence_of(dir_));
  if (!presence) throw Error("an earlier start of the job is still ending");
  unlink(start.control().c_str());
  const Fd control = try_listen(start.control());
  if (!control) throw_errno("cannot make the socket " + start.control());
  std::string order;
  Json::to_msgpack(request.value("order", Json()), order);
  const Fd input = memory_file(order);
  process_ = spawn({.argv = {own_executable(), request.at("command"), verb, start.path},
                    .environment = current_environment(),
                    .workdir = "/",
                    .descriptors = {input.get(), -1, -1, control.get(), presence.get()},
                    .detached = request.at("isDeputy") == false});
}

void FarStart::leave(const NodeDir& dir) {
  if (try_read_file(deputys_host_file(dir)) == host_name()) unlink(deputys_host_file(dir).c_str());
}

int carry_far_job(const JobDir& dir,
                  const std::function<void(Supervision, const Json& order)>& carry) {
  prctl(PR_SET_NAME, "covey");
  for (const int fd : {kControlFd, kPresenceFd}) {
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) throw Error("only Covey itself runs this command");
  }
  const Json order = Json::from_msgpack(read_all(STDIN_FILENO));
  const auto charter = Json::parse(read_file(charter_file(dir))).get<Charter>();
  JournalReading reading = read_journal(dir, charter);
  Supervision supervision{dir, Lifecycle(charter, std::move(reading.state)),
                          Journal(open_file(dir.journal(), O_WRONLY | O_APPEND)), Fd(kControlFd)};
  supervision.last_event = reading.last_event;
  supervision.journal.begin_line();
  State ending;
  try {
    if (!reading.complete) carry(std::move(supervision), order);
    ending = read_journal(dir, charter).state;
  } catch (const Error& error) {
    ending = state_after(charter, read_journal(dir, charter).state,
                         GangEnded{Phase::kFailed, Cause::kStartFailed, error.what()}, now());
  }
  mark_feed_over(dir, ending);
  return kExitSuccess;
}

NodeOrder take_far_order(const Json& order) {
  const Json secrets = order.value("secrets", Json());
  if (secrets.is_object()) {
    for (const auto& [name, value] : secrets.at("variables").items())
      setenv(name.c_str(), value.get_ref<const std::string&>().c_str(), 1);
  }
  NodeOrder ordered = read_node_order(order.at("job"), secrets);
  const auto expand = [](std::string& path) {
    if (path.starts_with("~/")) path.replace(0, 1, get_env("HOME").value_or("~"));
  };
  expand(ordered.job.workdir);
  for (Role& role : ordered.job.roles) expand(role.workdir);
  for (Volume& volume : ordered.job.volumes) expand(volume.storage.path);
  return ordered;
}

}  // namespace covey
