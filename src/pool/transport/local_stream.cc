#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "pool/transport/packet.h"
#include "pool/transport/stream.h"

namespace covey::pool {
namespace {

// A buffer with room for one descriptor.
struct FileEnvelope {
  FileEnvelope(const char* start, size_t size) : data{const_cast<char*>(start), size} {}

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

size_t transferred(ssize_t count) {
  if (count >= 0) return static_cast<size_t>(count);
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw errno == EPIPE || errno == ECONNRESET ? closed_by_peer() : Broken{error_text(errno)};
}

class UnixStream : public Stream {
 public:
  using Stream::Stream;

  bool passes_files() const override { return true; }
  Handshake shake_hands() override { return Handshake::kDone; }

  size_t read(std::span<char> room, std::deque<Fd>& files) override {
    FileEnvelope envelope(room.data(), room.size());
    const ssize_t count = recvmsg(fd(), &envelope.header, MSG_CMSG_CLOEXEC);
    if (count == 0) throw closed_by_peer();
    if (count < 0) return transferred(count);
    const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    for (size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int file = -1;
      std::memcpy(&file, CMSG_DATA(rights) + at, sizeof file);
      files.emplace_back(file);
    }
    if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) throw Broken{error_text(EMFILE)};
    return static_cast<size_t>(count);
  }

  size_t write(std::string_view bytes, const Fd& file) override {
    if (!file) return transferred(send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    FileEnvelope envelope(bytes.data(), bytes.size());
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    *rights = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    const int number = file.get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
    return transferred(sendmsg(fd(), &envelope.header, MSG_NOSIGNAL));
  }
};

// Its scope differs from that of TCP, or whoever took the socket's name could relay the handshake
// to the port of the real listener, and then talk in the clear.
class KeyedUnixStream final : public UnixStream {
 public:
  KeyedUnixStream(Fd socket, const Credentials& credentials, Side side)
      : UnixStream(std::move(socket)) {
    session_.emplace(fd(), side,
                     PskSession::Terms{kWireVersion, credentials.key, "unix " + credentials.name});
  }

  Handshake shake_hands() override {
    if (!session_) return Handshake::kDone;
    const Handshake state = or_broken([&] { return session_->shake_hands(); });
    if (state == Handshake::kDone) session_.reset();
    return state;
  }

 private:
  std::optional<PskSession> session_;
};

}  // namespace

std::unique_ptr<Stream> local_stream(Fd socket, const Credentials& credentials, Side side) {
  return std::make_unique<KeyedUnixStream>(std::move(socket), credentials, side);
}

std::unique_ptr<Stream> inherited_stream(Fd socket) {
  return std::make_unique<UnixStream>(std::move(socket));
}

}  // namespace covey::pool
