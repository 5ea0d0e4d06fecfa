#include "runtime/agent/command_socket.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/backoff.h"
#include "base/json.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

Fd listen_or_throw(const std::string& address) {
  Fd listener = try_listen(address);
  if (!listener) throw_errno("cannot listen on " + address);
  return listener;
}

}  // namespace

CommandSocket::CommandSocket(EventLoop& loop, const std::string& address, Opener opener)
    : loop_(loop), listener_(loop, listen_or_throw(address)), opener_(std::move(opener)) {
  await_visitor();
}

void CommandSocket::await_visitor() {
  listener_.when_readable([this] {
    if (Fd connection = accept_own_user(listener_.fd())) {
      const auto visitor = visitors_.emplace(visitors_.end());
      visitor->arriving = std::make_unique<FdWatch>(loop_, std::move(connection));
      visitor->arriving->when_readable([this, visitor] { admit(visitor); });
    }
    await_visitor();
  });
}

void CommandSocket::admit(Visitors::iterator visitor) {
  visitor->descriptors = receive_descriptors(visitor->arriving->fd());
  Fd connection(fcntl(visitor->arriving->fd(), F_DUPFD_CLOEXEC, 0));
  visitor->arriving.reset();
  if (!connection) {
    visitors_.erase(visitor);
    return;
  }
  visitor->channel = std::make_unique<Channel>(
      loop_, std::move(connection),
      [this, visitor](const Json& header, std::string_view) { serve(*visitor, header); },
      [this, visitor] { visitors_.erase(visitor); });
}

void CommandSocket::serve(Visitor& visitor, const Json& header) {
  try {
    const auto request = decode_command_request(header);
    if (!request) throw Error("this agent does not know that request");
    visitor.process = opener_(*request, visitor.descriptors);
  } catch (const Error& error) {
    visitor.channel->send(encode(CommandReply{error.exit_code(), error.what()}));
  }
  visitor.descriptors.clear();
}

void CommandSocket::process_ended(const Reaped& process) {
  for (Visitor& visitor : visitors_) {
    if (visitor.process != process.pid) continue;
    visitor.process = 0;
    visitor.channel->send(encode(CommandReply{process.status.shell_code()}));
  }
}

int knock(const std::string& address, const CommandRequest& request,
          const std::vector<int>& descriptors) {
  const Instant give_up = now() + std::chrono::minutes(10);
  Fd connection = try_connect(address);
  // The replica may still be waiting for a role that it depends on.
  for (Backoff pause(std::chrono::milliseconds(1), std::chrono::milliseconds(200)); !connection;) {
    if (errno != ECONNREFUSED || now() > give_up) throw_errno("cannot reach the replica");
    pause.sleep();
    connection = try_connect(address);
  }
  send_descriptors(connection.get(), descriptors);
  std::string wire;
  append_frame(wire, encode(request));
  if (!write_all(connection.get(), wire)) throw_errno("cannot reach the replica");

  std::optional<CommandReply> reply;
  FrameReader reader;
  const auto take = [&](const Json& header, std::string_view) {
    reply = decode_command_reply(header);
  };
  while (!reply) {
    if (reader.read_from(connection.get(), take) == FrameReader::Result::kClosed) {
      throw Error("the replica has ended", kExitUnavailable);
    }
  }
  if (!reply->error.empty()) throw Error(reply->error, reply->exit_code);
  return reply->exit_code;
}

}  // namespace covey
