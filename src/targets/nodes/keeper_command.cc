#include "targets/nodes/keeper_command.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/json.h"
#include "system/os/system.h"

namespace covey {

KeeperCommand::KeeperCommand(EventLoop& loop, const NodeAccess& access, Program command,
                             const KeeperOrder& order, Callback on_change)
    : access_(access), on_change_(std::move(on_change)) {
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  command.descriptors = {input.reader.get(), output.writer.get(), output.writer.get()};
  command.detached = true;
  // Such a command may answer SIGTERM by killing the keepers, which would cut the grace period
  // short. As an orphan it is not among the processes that a cluster sends one to.
  wait_for(fork_process("covey-node", {input.reader.get(), output.writer.get()}, [&] {
    try {
      spawn(command);
    } catch (const Error& error) {
      write_all(output.writer.get(), std::string(error.what()) + "\n");
    }
    return kExitSuccess;
  }));
  // Only now, since the order for thousands of nodes is more than a pipe holds.
  input.reader.reset();
  lifeline_ = std::move(input.writer);
  write_all(lifeline_.get(), dump(order) + "\n");
  output_.emplace(loop, std::move(output.reader));
  await_output();
}

const KeeperReport* KeeperCommand::report(const std::string& node) const {
  const auto found = reports_.find(node);
  return found == reports_.end() ? nullptr : &found->second;
}

std::string KeeperCommand::complaint(const std::string& node) const {
  Strings lines = last_lines_;
  if (const auto end = ends_.find(node); end != ends_.end()) lines.push_back(end->second);
  return join(lines, "; ");
}

const std::set<std::string>& KeeperCommand::failed_nodes() {
  if (!has_ended_) read_output();
  return failed_nodes_;
}

void KeeperCommand::dismiss() {
  if (lifeline_) write_all(lifeline_.get(), "\n");
  lifeline_.reset();
}

void KeeperCommand::await_end(Instant give_up) {
  for (pollfd more{output_->fd(), POLLIN, 0}; !has_ended_ && now() < give_up;) {
    if (poll(&more, 1, 100) > 0) read_output();
  }
}

void KeeperCommand::await_output() {
  output_->when_readable([this] {
    read_output();
    if (!has_ended_) await_output();
  });
}

void KeeperCommand::read_output() {
  std::array<char, 16384> block{};
  const ssize_t count = read(output_->fd(), block.data(), block.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  has_ended_ = count <= 0;
  if (!has_ended_) {
    Strings lines =
        split(unfinished_line_ + std::string(block.data(), static_cast<size_t>(count)), '\n');
    unfinished_line_ = std::move(lines.back());
    lines.pop_back();
    for (std::string& line : lines) {
      if (line.starts_with(kKeeperMark)) {
        take_report(std::string_view(line).substr(kKeeperMark.size()));
      } else if (!line.empty()) {
        take_remark(std::move(line));
      }
    }
  }
  on_change_();
}

void KeeperCommand::take_report(std::string_view text) {
  Json json = Json::parse(text, nullptr, false);
  if (!json.is_object()) return;
  const std::string node = json.value("node", "");
  if (json.contains("piece"))
    json = Json::parse(unfinished_reports_[node] += json.value("piece", ""), nullptr, false);
  if (!json.is_object()) return;
  unfinished_reports_.erase(node);
  reports_[node] = json.get<KeeperReport>();
}

void KeeperCommand::take_remark(std::string line) {
  constexpr size_t kLinesKept = 4;
  const NodeAccess::Line kind = access_.classify(line);
  if (kind == NodeAccess::Line::kNoise) return;
  may_pass_ = may_pass_ || kind == NodeAccess::Line::kPassingTrouble;
  const Strings ended = access_.nodes_ended_in(line);
  for (const std::string& node : ended) ends_.try_emplace(node, line);
  if (kind == NodeAccess::Line::kNodeFailed) failed_nodes_.insert(ended.begin(), ended.end());
  if (!ended.empty()) return;
  last_lines_.push_back(std::move(line));
  if (last_lines_.size() > kLinesKept) last_lines_.erase(last_lines_.begin());
}

}  // namespace covey
