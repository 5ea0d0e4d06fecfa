#include "runtime/link/far_shell.h"

#include <unistd.h>

#include <mutex>
#include <thread>

#include "base/format.h"
#include "base/json.h"
#include "runtime/agent/command_socket.h"
#include "runtime/link/wire.h"
#include "system/http/psk_session.h"
#include "system/os/file.h"
#include "system/os/mailbox.h"
#include "system/os/system.h"

namespace covey {
namespace {

// The replica may still be waiting for a role that it depends on.
Fd await_gate(const HostPort& gate, const std::string& key) {
  for (const Instant give_up = now() + std::chrono::minutes(10);; usleep(200'000)) {
    try {
      return dial_gate(gate, key);
    } catch (const ConnectionError& error) {
      // Another key may be that of a pod which has the address that this name had before.
      const auto* refusal = dynamic_cast<const PskError*>(&error);
      const bool is_hopeless =
          refusal != nullptr && refusal->kind() == PskError::Kind::kOtherProtocol;
      if (is_hopeless || now() > give_up)
        throw Error(format("cannot reach {}: {}", gate.host, error.what()), 255);
    }
  }
}

// The other end's going away is noticed elsewhere.
template <typename Work>
auto until_closed(Work work) {
  return [work]() mutable {
    try {
      work();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  };
}

}  // namespace

std::string remote_command_socket(const HostPort& gate, const std::string& command_socket,
                                  const std::string& key_file) {
  return format("{} {} {}", gate.text(), command_socket, key_file);
}

int run_behind_remote_command_socket(const std::string& address, const std::string& script) {
  const Strings parts = split(address, ' ');
  const std::string key_file = address.substr(parts.at(0).size() + parts.at(1).size() + 2);
  const int gate = await_gate(parse_host_port(parts[0]).value(), read_file(key_file)).release();
  send_frame(gate, {{"type", "shell"}, {"door", parts[1]}, {"script", script}});
  start_thread(until_closed([gate] {
    read_pieces(STDIN_FILENO,
                [&](std::string_view piece) { send_frame(gate, {{"fd", 0}}, piece); });
    send_frame(gate, {{"fd", 0}});
  }));
  for (std::string piece;;) {
    const Json header = read_frame(gate, &piece);
    if (header.contains("problem")) throw Error(header["problem"].get<std::string>(), 255);
    if (header.contains("code")) return header["code"];
    write_all(header.value("fd", 0) == 1 ? STDOUT_FILENO : STDERR_FILENO, piece);
  }
}

void serve_shell(const Fd& visitor, const Json& request) {
  std::array<Pipe, 3> pipes{make_pipe(), make_pipe(), make_pipe()};
  start_thread(until_closed([peer = visitor.get(), input = pipes[0].writer.release()] {
    const Fd owned(input);
    for (std::string piece; read_frame(peer, &piece), !piece.empty();) write_all(input, piece);
  }));
  std::mutex sending;
  const auto carry = [&](size_t fd) {
    return std::jthread(until_closed([&, fd] {
      const Fd output = std::move(pipes.at(fd).reader);
      read_pieces(output.get(), [&](std::string_view piece) {
        const std::scoped_lock lock(sending);
        send_frame(visitor.get(), {{"fd", fd}}, piece);
      });
    }));
  };
  Json ending;
  {
    const std::array carriers{carry(1), carry(2)};
    try {
      ending["code"] = knock(request.at("door"), RunCommand{request.at("script")},
                             {pipes[0].reader.get(), pipes[1].writer.get(), pipes[2].writer.get()});
    } catch (const Error& error) {
      ending["problem"] = error.what();
    }
    for (Pipe& pipe : pipes) pipe.writer.reset();
  }
  send_frame(visitor.get(), ending);
}

}  // namespace covey
