#include "server/queue/launcher.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include <csignal>
#include "base/json.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/store/commits.h"
#include "runtime/store/revival.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/order.h"

namespace covey {
namespace {

constexpr Duration kLongestPutOff = std::chrono::milliseconds(250);
constexpr Duration kLookAgain = std::chrono::milliseconds(100);
constexpr int kMostSilentRevivals = 10;
constexpr Duration kMostCleanup = std::chrono::seconds(10);

void make_owned_directory(const std::string& path, const JobRecord& record) {
  make_directories(path, 0700);
  if (record.uid != geteuid() && lchown(path.c_str(), record.uid, record.gid) != 0) {
    throw_errno("cannot hand over " + path);
  }
}

}  // namespace

Launcher::Launcher(EventLoop& loop, Dispatcher& dispatcher, const Store& store,
                   const ServerSettings& settings, const Snapshots& snapshots,
                   GroupParents control_groups, Fd wake)
    : loop_(loop),
      dispatcher_(dispatcher),
      store_(store),
      settings_(settings),
      snapshots_(snapshots),
      control_groups_(std::move(control_groups)),
      wake_(loop, std::move(wake)),
      timer_(loop) {
  for (JobRow& job : dispatcher_.granted_jobs()) {
    links_[job.ticket] = {std::move(job.record), 0, {.ticket = job.ticket, .was_adopted = true}};
    links_[job.ticket].is_of_this_boot = job.grant.value().boot == boot_id();
  }
  await_wake();
  run_round();
}

void Launcher::await_wake() {
  wake_.when_readable([this] {
    eventfd_t count = 0;
    eventfd_read(wake_.fd(), &count);
    await_wake();
    run_round();
  });
}

void Launcher::run_round() {
  const Instant due = std::min(dispatcher_.end_of_burst(), last_round_ + kLongestPutOff);
  if (now() < due) {
    timer_.set(due - now(), [this] { run_round(); });
    return;
  }
  last_round_ = now();
  for (auto link = links_.begin(); link != links_.end();) {
    const bool is_over = !link->second.channel && reconnect_or_settle(link->first, link->second);
    link = is_over ? links_.erase(link) : std::next(link);
  }
  snapshots_.make_room();
  const Round round = dispatcher_.next_round();
  for (const Assignment& assignment : round.starts) {
    const Ticket ticket = assignment.job.ticket;
    Link& link = links_[ticket] = {assignment.job.record, 0, {ticket}};
    try {
      start(assignment, link);
    } catch (const Error& error) {
      link.ending.problem = error.what();
    }
  }
  for (const auto& [ticket, order] : round.orders) {
    Link& link = links_.at(ticket);
    link.unsent.push_back(order);
    flush(link);
    const auto* cancel = std::get_if<CancelRequested>(&order);
    link.is_to_be_killed =
        link.is_to_be_killed || (cancel != nullptr && cancel->grace == Duration::zero());
  }
  for (const auto& [ticket, link] : links_) {
    // Its successor obeys.
    const auto stopped =
        link.is_to_be_killed ? stopped_supervisor(store_.dir_of(link.record.id)) : std::nullopt;
    if (stopped) kill(*stopped, SIGKILL);
  }
  std::erase_if(unreaped_, [](pid_t pid) { return try_reap(pid).has_value(); });

  std::optional<Instant> deadline = round.deadline;
  const bool any_unheard = std::ranges::any_of(
      links_, [](const auto& link) { return !link.second.channel || link.second.is_to_be_killed; });
  if (any_unheard || !unreaped_.empty()) {
    deadline = std::min(deadline.value_or(Instant::max()), now() + kLookAgain);
  }
  if (deadline) timer_.set(*deadline - now(), [this] { run_round(); });
}

// The job's directory, journal and socket stay the server's, so a job cannot forge its own record.
void Launcher::make_job_directories(const JobRecord& record) const {
  const JobDir dir = store_.dir_of(record.id);
  const bool is_foreign = record.uid != geteuid();
  const std::string output = store_.default_output(record.id);
  make_directories(dir.path, 0700);
  make_owned_directory(dir.code(), record);
  if (record.output == output) make_owned_directory(output, record);
  if (const std::string commits = commits_folder(store_.home(), record); !commits.empty()) {
    make_owned_directory(commits, record);
    chmod(parent_of(commits).c_str(), 0711);
  }
  if (!is_foreign) return;
  for (const std::string& path : {dir.logs(), parent_of(dir.files(1))})
    make_owned_directory(path, record);
  // It was made by the way, with whatever the umask allows.
  chmod(parent_of(output).c_str(), 0711);
  for (const std::string& path : {dir.path, parent_of(dir.path), store_.home()}) {
    let_others_pass(path);
  }
  const FileIdentity identity(record.uid, record.gid);
  if (!try_open(dir.code(), O_PATH)) {
    throw_errno("its Unix user cannot reach " + store_.home() +
                ", which has to be a place like /var/lib/covey");
  }
}

void Launcher::start(const Assignment& assignment, Link& link) {
  const JobRow& job = assignment.job;
  const JobDir dir = store_.dir_of(job.record.id);
  make_job_directories(job.record);
  LaunchOrder order{dir.path,
                    job.record,
                    job.state,
                    assignment.spec,
                    Json::parse(assignment.context).get<SubmissionContext>(),
                    std::nullopt,
                    control_groups_,
                    link.revived != Instant()};
  const Strings& gpus = job.grant.value().gpus;
  if (!settings_.gpus.empty() && !(order.context.sees_all_gpus && gpus.empty())) order.gpus = gpus;
  const bool unpacks = job.state.attempt == 0 && !order.context.snapshot.empty();
  const Fd snapshot =
      unpacks ? open_file(snapshots_.path_of(order.context.snapshot), O_RDONLY) : Fd();

  Journal journal(dir);
  if (!order.is_takeover && !journal.checkpoint(job.state))
    throw_errno("cannot write " + dir.journal());
  unlink(dir.control().c_str());
  const Fd listener = try_listen(dir.control());
  Fd connection = listener ? try_connect(dir.control()) : Fd();
  if (!connection) throw_errno("cannot listen on " + dir.control());
  const Fd order_file = memory_file(encode_launch_order(order));
  // A fresh image and no environment: nothing of the server or of other jobs reaches this one.
  link.pid = spawn(
      {.argv = {"covey", "__supervise", job.record.id},
       .workdir = "/",
       .descriptors = {-1, -1, -1, order_file.get(), journal.fd(), listener.get(), snapshot.get()},
       .detached = true,
       .executable = "/proc/self/exe"});
  listen_to(job.ticket, link, std::move(connection));
}

void Launcher::listen_to(Ticket ticket, Link& link, Fd connection) {
  const auto on_frame = [this, ticket, &link](const Json& header, std::string_view /*payload*/) {
    link.silent_revivals = 0;
    auto notice = decode_notice(header);
    if (!notice) return;
    if (auto* ended = std::get_if<JobEnded>(&*notice)) {
      link.ending.state = std::move(ended->state);
      link.ending.was_reported = true;
    }
    if (const auto* change = std::get_if<PhaseChanged>(&*notice))
      dispatcher_.note_phase(ticket, *change);
  };
  link.channel = std::make_unique<Channel>(loop_, std::move(connection), on_frame, [this, &link] {
    link.channel.reset();
    run_round();
  });
  link.channel->send(encode_request(FollowPhases{}));
  flush(link);
}

void Launcher::flush(Link& link) {
  if (!link.channel) return;
  for (const Event& order : std::exchange(link.unsent, {}))
    link.channel->send(event_to_json(order));
}

// The job carries on where it runs, and only its supervisor or deputy has died.
void Launcher::revive(Ticket ticket, Link& link) {
  if (now() < link.revived + link.silent_revivals * kLookAgain) return;
  link.revived = now();
  link.silent_revivals = std::min(link.silent_revivals + 1, kMostSilentRevivals);
  if (link.pid != 0) unreaped_.push_back(std::exchange(link.pid, 0));
  try {
    start(dispatcher_.reassign(ticket), link);
  } catch (const Error& error) {
    link.ending.problem = error.what();
  }
}

// True once the job's end is recorded.
bool Launcher::reconnect_or_settle(Ticket ticket, Link& link) {
  const JobDir dir = store_.dir_of(link.record.id);
  if (!link.ending.state && link.ending.problem.empty()) {
    const auto reading = try_read_journal(dir, link.record.charter);
    if (reading && reading->supervised) {
      if (Fd connection = try_connect(dir.control()))
        listen_to(ticket, link, std::move(connection));
      return false;
    }
    const bool may_be_taken_over =
        reading && link.is_of_this_boot && link.silent_revivals < kMostSilentRevivals &&
        // One that is parked is for the dispatcher to start.
        !(is_parked(reading->state.phase) && (reading->state.pause || link.ending.was_adopted));
    if (reading && !reading->complete && (exists(dir.deputy()) || may_be_taken_over)) {
      revive(ticket, link);
      return false;
    }
    if (reading) link.ending.state = reading->state;
    // The agents clean up after a dead supervisor. This is for when they were killed with it.
    if (reading && !reading->complete && !is_parked(reading->state.phase)) {
      kill_processes_marked({"COVEY_JOB=" + link.record.id});
    }
  }
  unlink(dir.control().c_str());
  if (!link.cleanup_deadline) link.cleanup_deadline = now() + kMostCleanup;
  if (!remove_control_groups(control_groups_, control_group_prefix(link.record.id)) &&
      now() < link.cleanup_deadline) {
    return false;  // Some of its processes are still dying.
  }
  if (link.pid != 0) unreaped_.push_back(std::exchange(link.pid, 0));
  return dispatcher_.settle(link.ending);
}

}  // namespace covey
