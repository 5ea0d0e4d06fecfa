#include "targets/nodes/keeper_link.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/json.h"
#include "system/os/system.h"

namespace covey {

KeeperStep::KeeperStep(EventLoop& loop, Program srun, std::string key, const std::string& key_file,
                       Callback on_change)
    : key_(std::move(key)), on_change_(std::move(on_change)) {
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  write_all(input.writer.get(), dump(Json(key_file)) + "\n");
  srun.descriptors = {input.reader.get(), output.writer.get(), output.writer.get()};
  srun.detached = true;
  // srun answers SIGTERM by killing its step, which would cut the grace period short. As an orphan
  // it is not among the processes that Slurm sends one to.
  wait_for(fork_process("covey-srun", {input.reader.get(), output.writer.get()}, [&] {
    try {
      spawn(srun);
    } catch (const Error& error) {
      write_all(output.writer.get(), std::string(error.what()) + "\n");
    }
    return kExitSuccess;
  }));
  lifeline_ = std::move(input.writer);
  output_.emplace(loop, std::move(output.reader));
  await_output();
}

void KeeperStep::await_output() {
  output_->when_readable([this] {
    const bool was_ready = report_.has_value();
    read_output();
    if (!has_ended_) await_output();
    if (has_ended_ || was_ready != report_.has_value()) on_change_();
  });
}

void KeeperStep::read_output() {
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
    } else if (!line.empty() && !contains(line, "lacks support for cpu binding")) {
      lost_its_node_ = lost_its_node_ || contains(line, "Node failure on");
      last_lines_.push_back(std::move(line));
      if (last_lines_.size() > kLinesKept) last_lines_.erase(last_lines_.begin());
    }
  }
}

std::string KeeperStep::complaint() const { return join(last_lines_, "; "); }

bool KeeperStep::lost_its_node() {
  if (report_ && !has_ended_) read_output();
  return lost_its_node_;
}

Dial KeeperStep::dial() const {
  const KeeperReport& there = report_.value();
  return
      [address = HostPort{there.host, there.port}, key = key_] { return dial_gate(address, key); };
}

Json KeeperStep::ask(const Json& wish) {
  constexpr int kAnswerMs = 10'000;
  try {
    if (is_mute_) return {};
    if (!ports_) {
      ports_ = dial()();
      send_frame(ports_.get(), {{"type", "ports"}});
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

bool KeeperStep::claim_port(int port) {
  const Json answer = ask({{"port", port}});
  return answer.is_null() || answer.value("free", false);
}

std::optional<Strings> KeeperStep::claim_gpus(int count) {
  const Json answer = ask({{"gpus", count}});
  return answer.is_null() ? std::nullopt : std::optional(answer.value("gpus", Strings()));
}

void KeeperStep::release_ports() {
  is_mute_ = false;
  try {
    if (ports_) send_frame(ports_.get(), Json::object());
  } catch (const Error&) {
    ports_.reset();
  }
}

void KeeperStep::await_end(Instant give_up) {
  for (pollfd more{output_->fd(), POLLIN, 0}; !has_ended_ && now() < give_up;) {
    if (poll(&more, 1, 100) > 0) read_output();
  }
}

}  // namespace covey
