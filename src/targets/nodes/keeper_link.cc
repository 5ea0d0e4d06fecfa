#include "targets/nodes/keeper_link.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/json.h"
#include "runtime/protocol/frame.h"
#include "system/http/connection.h"
#include "system/os/system.h"

namespace covey {

KeeperLink::KeeperLink(EventLoop& loop, const NodeAccess& access, Program command,
                       const KeeperOrder& order, std::string key, Callback on_change)
    : loop_(loop), access_(access), key_(std::move(key)), on_change_(std::move(on_change)) {
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  write_all(input.writer.get(), dump(order) + "\n");
  command.descriptors = {input.reader.get(), output.writer.get(), output.writer.get()};
  command.detached = true;
  // Such a command may answer SIGTERM by killing the keeper, which would cut the grace period
  // short. As an orphan it is not among the processes that a cluster sends one to.
  wait_for(fork_process("covey-node", {input.reader.get(), output.writer.get()}, [&] {
    try {
      spawn(command);
    } catch (const Error& error) {
      write_all(output.writer.get(), std::string(error.what()) + "\n");
    }
    return kExitSuccess;
  }));
  lifeline_ = std::move(input.writer);
  output_.emplace(loop, std::move(output.reader));
  await_output();
}

KeeperLink::KeeperLink(EventLoop& loop, const NodeAccess& access, KeeperReport adopted,
                       std::string key, Callback on_change)
    : loop_(loop),
      access_(access),
      key_(std::move(key)),
      on_change_(std::move(on_change)),
      report_(std::move(adopted)),
      is_adopted_(true) {
  watch_adopted();
}

// Only a refusal proves it gone. Where its node is silent, the agents' links wait that out.
void KeeperLink::watch_adopted() {
  const auto look_again = [this](Duration pause) {
    next_look_.set(pause, [this] {
      watch_adopted();
      if (has_ended_) on_change_();
    });
  };
  output_.reset();
  try {
    Fd watch = dial()();
    send_frame(watch.get(), {{"type", "claims"}});
    look_pause_.reset();
    output_.emplace(loop_, std::move(watch)).when_readable([look_again] { look_again({}); });
  } catch (const ConnectionRefused&) {
    has_ended_ = true;
  } catch (const Error&) {
    look_again(look_pause_.next());
  }
}

void KeeperLink::dismiss() {
  if (lifeline_) write_all(lifeline_.get(), "\n");
  lifeline_.reset();
  if (!is_adopted_ || !output_) return;
  std::string quit;
  append_frame(quit, {{"quit", true}});
  write_all(output_->fd(), quit);
}

void KeeperLink::await_output() {
  output_->when_readable([this] {
    const bool was_ready = report_.has_value();
    read_output();
    if (!has_ended_) await_output();
    if (has_ended_ || was_ready != report_.has_value()) on_change_();
  });
}

void KeeperLink::read_output() {
  constexpr size_t kLinesKept = 4;
  std::array<char, 4096> block{};
  const ssize_t count = read(output_->fd(), block.data(), block.size());
  has_ended_ = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
  if (count <= 0) return;
  Strings lines =
      split(unfinished_line_ + std::string(block.data(), static_cast<size_t>(count)), '\n');
  unfinished_line_ = std::move(lines.back());
  lines.pop_back();
  for (std::string& line : lines) {
    if (line.starts_with(kKeeperMark)) {
      const Json json = Json::parse(line.substr(kKeeperMark.size()), nullptr, false);
      if (json.is_object()) report_ = json.get<KeeperReport>();
    } else if (const auto kind = access_.classify(line);
               !line.empty() && kind != NodeAccess::Line::kNoise) {
      lost_its_node_ = lost_its_node_ || kind == NodeAccess::Line::kNodeFailed;
      may_pass_ = may_pass_ || kind == NodeAccess::Line::kPassingTrouble;
      last_lines_.push_back(std::move(line));
      if (last_lines_.size() > kLinesKept) last_lines_.erase(last_lines_.begin());
    }
  }
}

std::string KeeperLink::complaint() const { return join(last_lines_, "; "); }

bool KeeperLink::lost_its_node() {
  if (report_ && !has_ended_ && !is_adopted_) read_output();
  return lost_its_node_;
}

Dial KeeperLink::dial() const {
  const KeeperReport& there = report_.value();
  return
      [address = HostPort{there.host, there.port}, key = key_] { return dial_gate(address, key); };
}

Json KeeperLink::ask(const Json& wish) {
  constexpr int kAnswerMs = 10'000;
  try {
    if (is_mute_) return {};
    if (!ports_) {
      ports_ = dial()();
      send_frame(ports_.get(), {{"type", "claims"}});
    }
    send_frame(ports_.get(), wish);
    pollfd answer{ports_.get(), POLLIN, 0};
    if (poll(&answer, 1, kAnswerMs) > 0) return read_frame(ports_.get());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the same as no answer.
  }
  ports_.reset();
  is_mute_ = true;
  return {};
}

bool KeeperLink::claim_port(int port) {
  const Json answer = ask({{"port", port}});
  return answer.is_null() || answer.value("free", false);
}

std::optional<Strings> KeeperLink::claim_gpus(int count, const Strings& only) {
  const Json answer = ask({{"gpus", count}, {"only", only}});
  return answer.is_null() ? std::nullopt : std::optional(answer.value("gpus", Strings()));
}

void KeeperLink::release_ports() {
  is_mute_ = false;
  try {
    if (ports_) send_frame(ports_.get(), Json::object());
  } catch (const Error&) {
    ports_.reset();
  }
}

void KeeperLink::await_end(Instant give_up) {
  if (!output_) return;
  for (pollfd more{output_->fd(), POLLIN, 0}; !has_ended_ && now() < give_up;) {
    if (poll(&more, 1, 100) > 0) read_output();
  }
}

}  // namespace covey
