#pragma once

// Unix stream sockets. An address is a path of any length, or `@name` for an abstract socket.

#include <string>
#include <utility>
#include <vector>

#include <sys/types.h>
#include <optional>
#include "system/os/fd.h"

namespace covey {

enum class SocketKind : bool { kStream, kDatagrams };
std::pair<Fd, Fd> make_socket_pair(SocketKind kind = SocketKind::kStream);

// Empty, with errno set, on failure.
Fd try_listen(const std::string& address);
Fd try_connect(const std::string& address);

// True if the other end is this user or root.
bool is_own_user(const Fd& connection);

// The process that listens at the other end, or 0.
pid_t peer_process(int connection);
// The same, if a signal has stopped it.
std::optional<pid_t> stopped_peer(int connection);

// Callers are told the process that last did this, and at first the one that made the socket.
void become_peer(const Fd& listener);

// Empty if nobody is waiting, or if the caller is another user than this one or root.
Fd accept_own_user(int listener);

// False, with errno set, unless all of `bytes` went.
bool try_send(int socket, std::string_view bytes, const std::vector<int>& descriptors);

// The descriptors travel with one byte, which must be the first on the connection.
void send_descriptors(int socket, const std::vector<int>& descriptors);
std::vector<Fd> receive_descriptors(int socket);

}  // namespace covey
