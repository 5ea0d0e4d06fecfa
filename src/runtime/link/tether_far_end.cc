#include <fcntl.h>
#include <netdb.h>
#include <unistd.h>

#include <csignal>
#include <deque>

#include "base/json.h"
#include "runtime/agent/agent.h"
#include "runtime/link/tether.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr int kWaitsInPatience = 10;
constexpr size_t kMostUnconfirmed = size_t{4} << 20U;

// A name that never comes is left for the job's own program to complain of.
void await_host(const std::string& host) {
  const Instant give_up = now() + std::chrono::seconds(45);
  for (useconds_t pause = 10'000; !host.empty() && now() < give_up; pause += pause / 8) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &found) == 0) {
      freeaddrinfo(found);
      return;
    }
    usleep(pause);
  }
}

class FarEnd {
 public:
  FarEnd(Fd agent, Fd listener, const Json& request)
      : agent_(std::make_unique<Channel>(
            loop_, std::move(agent),
            [this](const Json& header, std::string_view payload) { keep(header, payload); },
            [this] { on_agent_gone(); })),
        listener_(loop_, std::move(listener)),
        // `scancel --signal` sends the others to every process of a step.
        signals_(loop_, {SIGTERM, SIGUSR1, SIGUSR2},
                 [this](int signal, int) {
                   if (signal == SIGTERM) on_eviction();
                 }),
        patience_(request.at("patience")) {}

  int run(Fd connection) {
    adopt(std::move(connection));
    await_replacement();
    loop_.run();
    return exit_code_;
  }

 private:
  void await_replacement() {
    listener_.when_readable([this] {
      const Fd relay = accept_own_user(listener_.fd());
      for (Fd& connection : receive_descriptors(relay.get())) adopt(std::move(connection));
      await_replacement();
    });
  }

  void adopt(Fd connection) {
    is_resumed_ = false;
    supervisor_ = std::make_unique<Channel>(
        loop_, std::move(connection), [this](const Json& header, auto) { hear(header); },
        [this] { supervisor_.reset(); });
    expect_a_word();
  }

  // In several waits, so that the time for which a scheduler froze the whole job counts as one.
  void expect_a_word(int waits_left = kWaitsInPatience) {
    silence_.set(patience_ / kWaitsInPatience, [this, waits_left] {
      if (waits_left > 1) {
        expect_a_word(waits_left - 1);
        return;
      }
      exit_code_ = kExitUnavailable;
      loop_.stop();
    });
  }

  void hear(const Json& header) {
    expect_a_word();
    const std::string link = header.value("link", "");
    if (link.empty()) {
      ++orders_received_;
      if (agent_) agent_->send(header);
      return;
    }
    forget_up_to(header.value("received", int64_t{0}));
    if (link == "bye") loop_.stop();
    if (link == "confirm") tell({{"link", "here"}});
    if (link != "resume") return;
    is_resumed_ = true;
    tell({{"link", "ready"}, {"received", orders_received_}});
    for (const auto& [kept, payload] : unconfirmed_) tell(kept, payload);
    tell_news();
  }

  void keep(const Json& header, std::string_view payload) {
    unconfirmed_.emplace_back(header, payload);
    unconfirmed_bytes_ += payload.size() + 256;
    if (unconfirmed_bytes_ > kMostUnconfirmed) agent_->pause();
    tell(header, payload);
  }

  void forget_up_to(int64_t count) {
    for (; confirmed_ < count && !unconfirmed_.empty(); ++confirmed_, unconfirmed_.pop_front())
      unconfirmed_bytes_ -= unconfirmed_.front().second.size() + 256;
    if (agent_ && unconfirmed_bytes_ <= kMostUnconfirmed) agent_->resume();
  }

  void tell(const Json& header, std::string_view payload = {}) {
    if (supervisor_ && is_resumed_) supervisor_->send(header, payload);
  }

  void tell_news() {
    if (is_evicted_) tell({{"link", "evicted"}});
    if (!agent_) tell({{"link", "end"}});
  }

  // A program that saves its state and exits with 0 has not succeeded, so the agent is told too.
  void on_eviction() {
    is_evicted_ = true;
    tell_news();
    if (agent_) agent_->send(encode(AgentOrder{Terminate{}}));
    if (!agent_ && !supervisor_) loop_.stop();
  }

  void on_agent_gone() {
    agent_.reset();
    kill_descendants();
    tell_news();
    if (is_evicted_ && !supervisor_) loop_.stop();
  }

  EventLoop loop_;
  std::unique_ptr<Channel> agent_;
  std::unique_ptr<Channel> supervisor_;
  FdWatch listener_;
  SignalWatch signals_;
  Countdown silence_{loop_};
  Duration patience_;
  std::deque<std::pair<Json, std::string>> unconfirmed_;
  size_t unconfirmed_bytes_ = 0;
  int64_t confirmed_ = 0;
  int64_t orders_received_ = 0;
  int exit_code_ = kExitSuccess;
  bool is_resumed_ = false;
  bool is_evicted_ = false;
};

}  // namespace

int serve_tether(Fd visitor, const Json& request) {
  const std::string name = request.at("name");
  const std::string address = "@covey/tether/" + name;
  Fd listener = request.value("isNew", false) ? try_listen(address) : Fd();
  if (!listener) {
    if (const Fd holder = try_connect(address)) {
      send_descriptors(holder.get(), {visitor.get()});
    } else {
      send_frame(visitor.get(), {{"link", "gone"}});
      read_pieces(visitor.get(), [](std::string_view) {});
    }
    return kExitSuccess;
  }
  await_host(request.value("awaitedHost", ""));
  adopt_orphans();
  Fd ours = fork_agent_process("covey-agent").second;
  const int code = FarEnd(std::move(ours), std::move(listener), request).run(std::move(visitor));
  if (has_children()) kill_descendants();
  return code;
}

}  // namespace covey
