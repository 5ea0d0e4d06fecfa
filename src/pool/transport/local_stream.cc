#include <openssl/crypto.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/sha256.h"
#include "pool/transport/packet.h"
#include "pool/transport/stream.h"

namespace covey::pool {
namespace {

constexpr size_t kChallengeSize = 32;
constexpr size_t kProofSize = 64;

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

// The listener sends its challenge. The dialler answers with a proof and a challenge of its own,
// and only a good proof gets one in return.
class ChallengedStream final : public UnixStream {
 public:
  ChallengedStream(Fd socket, Credentials credentials, Side side)
      : UnixStream(std::move(socket)), credentials_(std::move(credentials)), side_(side) {}

  Handshake shake_hands() override {
    const bool is_done = side_ == Side::kListening ? listen_for_proof() : offer_proof();
    return is_done ? Handshake::kDone : Handshake::kAwaitsData;
  }

 private:
  bool listen_for_proof() {
    if (ours_.empty()) say(std::string(kWireVersion) + make_challenge());
    if (!hear(kChallengeSize + kProofSize)) return false;
    theirs_ = heard_.substr(0, kChallengeSize);
    const bool is_good = heard_proof_of(Side::kDialling);
    say(is_good ? proof_of(Side::kListening) : std::string(kProofSize, '-'));
    if (!is_good) throw wrong_key();
    return true;
  }

  bool offer_proof() {
    const size_t greeting = kWireVersion.size() + kChallengeSize;
    if (ours_.empty()) {
      if (!hear(greeting)) return false;
      if (!heard_.starts_with(kWireVersion)) throw Broken{"it runs another release of Covey", true};
      theirs_ = heard_.substr(kWireVersion.size());
      const std::string challenge = make_challenge();
      say(challenge + proof_of(Side::kDialling));
    }
    if (!hear(greeting + kProofSize)) return false;
    if (!heard_proof_of(Side::kListening)) throw wrong_key();
    return true;
  }

  const std::string& make_challenge() {
    ours_.resize(kChallengeSize);
    if (getrandom(ours_.data(), ours_.size(), 0) != kChallengeSize) throw Broken{error_text(errno)};
    return ours_;
  }

  std::string proof_of(Side side) const {
    const std::string challenges = side_ == Side::kListening ? ours_ + theirs_ : theirs_ + ours_;
    return hmac_sha256(credentials_.key,
                       (side == Side::kListening ? "L" : "D") + challenges + credentials_.name);
  }

  bool heard_proof_of(Side side) const {
    const char* heard = heard_.data() + heard_.size() - kProofSize;
    return CRYPTO_memcmp(heard, proof_of(side).data(), kProofSize) == 0;
  }

  // A new socket has room for all of a handshake.
  void say(std::string_view bytes) {
    if (write(bytes, Fd()) != bytes.size()) throw closed_by_peer();
  }

  // Reads no further than `total`, so that nothing is taken from a stranger.
  bool hear(size_t total) {
    std::string more(total - heard_.size(), '\0');
    std::deque<Fd> unwanted;
    heard_.append(more.data(), read(more, unwanted));
    return heard_.size() == total;
  }

  Credentials credentials_;
  Side side_;
  std::string ours_;
  std::string theirs_;
  std::string heard_;
};

}  // namespace

std::unique_ptr<Stream> local_stream(Fd socket, Credentials credentials, Side side) {
  return std::make_unique<ChallengedStream>(std::move(socket), std::move(credentials), side);
}

std::unique_ptr<Stream> inherited_stream(Fd socket) {
  return std::make_unique<UnixStream>(std::move(socket));
}

}  // namespace covey::pool
