#include "cli/job_client.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fcntl.h>
#include <csignal>
#include <utility>
#include "base/backoff.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/signal_relay.h"
#include "cli/terminal.h"
#include "runtime/logs/log_tail.h"
#include "runtime/store/revival.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// Longer than a deputy waits for a supervisor before it clears the cluster itself.
constexpr Duration kKillPatience = 30s;

bool has_closed(int socket) {
  pollfd closed{socket, POLLRDHUP, 0};
  return poll(&closed, 1, 0) > 0;
}

}  // namespace

void show_logs(const JobClient::Logs& logs) {
  const LogReader::Sink sink = into(logs.printer);
  while ((!logs.wanted || logs.wanted()) && logs.reader.read_some(sink)) {
  }
  logs.printer.flush();
}

JobClient::JobClient(Store& store, std::string id)
    : store_(store), id_(std::move(id)), supervisor_(try_connect(store.dir_of(id_).control())) {}

JobClient::JobClient(Store& store, std::string id, Fd supervisor)
    : store_(store), id_(std::move(id)), supervisor_(std::move(supervisor)) {}

void JobClient::send(const ControlRequest& request) const {
  std::string wire;
  append_frame(wire, encode_request(request));
  // If the supervisor has just gone, the reading side finds out.
  ::send(supervisor_.get(), wire.data(), wire.size(), MSG_NOSIGNAL);
}

void JobClient::cancel(const CancelRequested& request) {
  // A supervisor that is starting or ending is out of reach for a moment.
  for (const Instant give_up = now() + 2s; !supervisor_; usleep(10'000)) {
    const JobView job = store_.load(id_);
    if (is_final(job.state.phase)) return;
    if (now() > give_up) {
      throw Error(format("cannot reach the supervisor of job {}; it was started on {}", id_,
                         job.record.host),
                  kExitUnavailable);
    }
    supervisor_ = try_connect(job.dir.control());
  }
  send(*(cancel_ = request));
}

void JobClient::kill(const std::string& reason) {
  cancel({reason, Duration::zero()});
  const Instant began = now();
  for (bool has_replaced = false; !is_final(await_end(now() + 250ms).state.phase);) {
    const JobDir dir = store_.dir_of(id_);
    // Whoever takes its place is told again.
    if (const auto stopped = stopped_supervisor(dir)) {
      ::kill(*stopped, SIGKILL);
    } else if (now() > began + kKillPatience && !std::exchange(has_replaced, true)) {
      if (const pid_t pid = peer_process(try_connect(dir.control()).get()); pid > 0)
        ::kill(pid, SIGKILL);
    } else if (now() > began + 4 * kKillPatience) {
      throw Error(format("job {} has been killed, and is still being wound up; `covey logs` may "
                         "say why, and `covey wait` waits for it",
                         id_),
                  kExitUnavailable);
    }
  }
}

bool JobClient::reconnect() {
  Fd next = replace_ ? replace_() : try_connect(store_.dir_of(id_).control());
  if (!next) return false;
  if (supervisor_) {
    dup3(next.get(), supervisor_.get(), O_CLOEXEC);
  } else {
    supervisor_ = std::move(next);
  }
  frames_ = {};
  if (cancel_) send(*cancel_);
  SignalRelay::repeat_interruption();
  return true;
}

// False if the deadline came first.
bool JobClient::await_news(std::optional<Instant> deadline) {
  for (pollfd wanted{supervisor_.get(), POLLIN, 0};;) {
    const Duration longest = replace_ || has_warned_ ? Duration(1h) : 5s;
    const Duration left = deadline ? std::clamp<Duration>(*deadline - now(), 0s, longest) : longest;
    const int ready = poll(
        &wanted, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count()));
    if (ready > 0) return true;
    if (deadline && now() >= *deadline) return false;
    const JobDir dir = store_.dir_of(id_);
    if (ready < 0 && SignalRelay::interruption() != 0) {
      // It has been sent the Ctrl-C, which it has to act on.
      if (const auto stopped = stopped_supervisor(dir)) ::kill(*stopped, SIGCONT);
    } else if (stopped_peer(supervisor_.get()) && !std::exchange(has_warned_, true)) {
      print_remark(describe_stopped_supervisor(dir));
    }
  }
}

std::optional<State> JobClient::listen(std::optional<Instant> deadline, const Logs* logs) {
  if (logs != nullptr) {
    logs->reader.skip_late_pieces(now());
    send(FollowLogs{});
  }
  std::optional<State> final_state;
  const auto on_frame = [&](const Json& header, std::string_view payload) {
    auto notice = decode_notice(header);
    if (!notice) return;
    if (auto* ended = std::get_if<JobEnded>(&*notice)) final_state = std::move(ended->state);
    const auto* unsaved = std::get_if<Output>(&*notice);
    if (unsaved == nullptr || logs == nullptr || !logs->reader.filter().admits(*unsaved)) return;
    show_logs(*logs);
    logs->printer.feed(*unsaved, payload, now());
  };

  while (!final_state && await_news(deadline) &&
         frames_.read_from(supervisor_.get(), on_frame) != FrameReader::Result::kClosed) {
    if (logs != nullptr) show_logs(*logs);
  }
  return final_state;
}

JobView JobClient::await_end(std::optional<Instant> deadline, const Logs* logs) {
  JobView job{store_.dir_of(id_), read_record(store_.dir_of(id_))};
  bool is_connected = static_cast<bool>(supervisor_);
  for (Backoff pause(1ms, 500ms);;) {
    if (auto state = is_connected ? listen(deadline, logs) : std::nullopt) {
      job.state = std::move(*state);
      break;
    }
    // The job has ended, its supervisor has died, or it runs on another machine with this store.
    const bool is_late = deadline && now() >= *deadline;
    if (replace_ && !is_late && reconnect()) continue;
    job = store_.load(id_);
    if (is_late && is_connected && has_closed(supervisor_.get())) reconnect();
    if (is_final(job.state.phase) || is_late) break;
    if (logs != nullptr) show_logs(*logs);
    is_connected = reconnect();
    pause.sleep();
  }
  if (logs != nullptr) {
    show_logs(*logs);
    logs->printer.finish();
  }
  return job;
}

}  // namespace covey
