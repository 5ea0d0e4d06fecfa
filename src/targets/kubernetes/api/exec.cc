#include "targets/kubernetes/api/exec.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/format.h"
#include "base/json.h"
#include "system/http/websocket.h"
#include "system/os/mailbox.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

// A message's first byte says whose it is.
enum ExecChannel : char { kExecInput, kExecOutput, kExecErrors, kExecStatus };

constexpr size_t kExecChunk = size_t{256} << 10U;
constexpr int kPingIntervalMs = 20'000;

class ExecSession {
 public:
  using Sink = std::function<void(char channel, std::string_view bytes)>;

  ExecSession(KubeApi& api, const ContainerAddress& where, const Strings& argv)
      : opened_(api.upgrade(path_for(where, argv), "v4.channel.k8s.io")),
        socket_(*opened_.connection, std::move(opened_.unread)) {}

  void send(std::string_view bytes) { socket_.send(std::string(1, kExecInput).append(bytes)); }

  // False at the end.
  bool receive(const Sink& sink) {
    return socket_.receive([&](std::string_view piece, bool begins) {
      pings_unanswered_ = 0;
      if (begins && !piece.empty()) {
        channel_ = piece.front();
        piece.remove_prefix(1);
      }
      if (!piece.empty()) sink(channel_, piece);
    });
  }

  // For the server, or for `other`. True if that one is readable.
  bool await(int other = -1) {
    std::array<pollfd, 2> wanted{{{opened_.connection->fd(), POLLIN, 0}, {other, POLLIN, 0}}};
    if (poll(wanted.data(), wanted.size(), kPingIntervalMs) == 0) {
      if (++pings_unanswered_ > 2) throw ConnectionError("the API server has gone silent");
      socket_.ping();
    }
    if (wanted[0].revents != 0) pings_unanswered_ = 0;
    return wanted[1].revents != 0;
  }

 private:
  static std::string path_for(const ContainerAddress& where, const Strings& argv) {
    std::string path = format("{}/exec?container={}&stdin=true&stdout=true&stderr=true",
                              where.pod_path, url_encode(where.container));
    for (const std::string& word : argv) path += "&command=" + url_encode(word);
    return path;
  }

  HttpClient::Upgraded opened_;
  WebSocket socket_;
  char channel_ = kExecOutput;
  int pings_unanswered_ = 0;
};

void bridge(ExecSession& session, const Fd& near) {
  std::string block(kExecChunk, '\0');
  const auto pass_on = [&](char channel, std::string_view bytes) {
    if (channel == kExecOutput && !write_all(near.get(), bytes)) throw ConnectionError("closed");
  };
  while (session.receive(pass_on)) {
    if (!session.await(near.get())) continue;
    const ssize_t count = recv(near.get(), block.data(), block.size(), 0);
    if (count <= 0) return;
    session.send({block.data(), static_cast<size_t>(count)});
  }
}

}  // namespace

Fd open_exec(KubeApi& api, const ContainerAddress& where, const Strings& argv) {
  auto session = std::make_shared<ExecSession>(api, where, argv);
  auto [ours, theirs] = make_socket_pair();
  start_thread([session, near = std::make_shared<Fd>(std::move(ours))] {
    try {
      bridge(*session, *near);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the socket closes, which says it.
    }
  });
  return std::move(theirs);
}

ExecResult run_exec(KubeApi& api, const ContainerAddress& where, const Strings& argv,
                    std::string_view cue, std::string_view input) {
  ExecSession session(api, where, argv);
  std::array<std::string, 4> heard;
  const auto collect = [&](char channel, std::string_view bytes) {
    if (channel >= kExecOutput && channel <= kExecStatus)
      heard.at(static_cast<size_t>(channel)) += bytes;
  };
  while (session.receive(collect) && !Json::accept(heard[kExecStatus])) {
    if (input.empty() || heard[kExecOutput] != cue) {
      session.await();
      continue;
    }
    try {
      session.send(input.substr(0, kExecChunk));
      input.remove_prefix(std::min(input.size(), kExecChunk));
    } catch (const ConnectionError&) {
      input = {};  // The command has ended, and its status says why.
    }
  }
  const Json status = Json::parse(heard[kExecStatus], nullptr, false);
  if (!status.is_object()) throw ConnectionError("the connection was closed");
  if (text_in(status, {"status"}) == "Success") return {heard[kExecOutput]};
  const std::string errors(trim(heard[kExecErrors]));
  return {heard[kExecOutput], errors.empty() ? text_in(status, {"message"}) : errors};
}

}  // namespace covey
