#include "system/os/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "system/os/file.h"

namespace covey {
namespace {

constexpr size_t kMostDescriptors = 8;

// Calls bind or connect on a new socket.
Fd open_socket(std::string address, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  Fd directory;
  if (address.starts_with('@')) {
    address.front() = '\0';
  } else if (address.size() >= sizeof name.sun_path) {
    directory = try_open(parent_of(address), O_PATH);
    if (!directory) return {};
    address =
        "/proc/self/fd/" + std::to_string(directory.get()) + address.substr(address.rfind('/'));
  }
  if (address.size() >= sizeof name.sun_path) {
    errno = ENAMETOOLONG;
    return {};
  }
  address.copy(static_cast<char*>(name.sun_path), address.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + address.size());
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd || attach(fd.get(), reinterpret_cast<const sockaddr*>(&name), size) != 0) return {};
  return fd;
}

// One byte with room for descriptors.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int) * kMostDescriptors)> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

bool is_own_user(const Fd& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == geteuid() || peer.uid == 0);
}

pid_t peer_process(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

std::optional<pid_t> stopped_peer(int connection) {
  const pid_t pid = peer_process(connection);
  const std::string status = try_read_file("/proc/" + std::to_string(pid) + "/status").value_or("");
  return status.find("\nState:\tT") != std::string::npos ? std::optional(pid) : std::nullopt;
}

void become_peer(const Fd& listener) { listen(listener.get(), SOMAXCONN); }

std::pair<Fd, Fd> make_socket_pair(SocketKind kind) {
  const int type = kind == SocketKind::kStream ? SOCK_STREAM : SOCK_SEQPACKET;
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("cannot make a socket pair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd try_listen(const std::string& address) {
  Fd fd = open_socket(address, bind);
  if (!fd || listen(fd.get(), SOMAXCONN) != 0) return {};
  return fd;
}

Fd try_connect(const std::string& address) {
  Fd fd = open_socket(address, connect);
  // Anyone can take an abstract name, so the listener has to be ours too.
  if (fd && address.starts_with('@') && !is_own_user(fd)) {
    errno = EPERM;
    return {};
  }
  return fd;
}

Fd accept_own_user(int listener) {
  Fd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  return connection && is_own_user(connection) ? std::move(connection) : Fd();
}

bool try_send(int socket, std::string_view bytes, const std::vector<int>& descriptors) {
  Envelope envelope;
  envelope.data = {const_cast<char*>(bytes.data()), bytes.size()};
  const size_t size = sizeof(int) * std::min(descriptors.size(), kMostDescriptors);
  envelope.header.msg_controllen = size == 0 ? 0 : CMSG_SPACE(size);
  if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(size);
    std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
  }
  return sendmsg(socket, &envelope.header, MSG_NOSIGNAL) == std::ssize(bytes);
}

void send_descriptors(int socket, const std::vector<int>& descriptors) {
  if (!try_send(socket, std::string(1, '\0'), descriptors)) throw_errno("cannot reach the agent");
}

std::vector<Fd> receive_descriptors(int socket) {
  Envelope envelope;
  std::vector<Fd> descriptors;
  if (recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC) != 1) return descriptors;
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return descriptors;
  for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
    descriptors.emplace_back(fd);
  }
  return descriptors;
}

}  // namespace covey
