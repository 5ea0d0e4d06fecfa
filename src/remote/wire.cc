#include "remote/wire.h"

#include <endian.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/json.h"
#include "base/sha256.h"
#include "http/connection.h"
#include "os/system.h"

namespace covey {
namespace {

constexpr size_t kNonceSize = 32;
constexpr size_t kProofSize = 64;
constexpr int kProofPatienceMs = 20'000;
constexpr int kFramePatienceMs = 600'000;

std::string read_exactly(int socket, size_t size, int patience_ms) {
  std::string bytes(size, '\0');
  pollfd wanted{socket, POLLIN, 0};
  for (size_t have = 0; have < size;) {
    if (poll(&wanted, 1, patience_ms) == 0) throw ConnectionError("it took too long", true);
    const ssize_t count = read(socket, &bytes[have], size - have);
    if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
      throw ConnectionError("the connection was closed");
    have += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return bytes;
}

void write_or_throw(int socket, std::string_view bytes) {
  if (!write_all(socket, bytes)) throw ConnectionError(error_text(errno));
}

// `nonces` has both ends' numbers, and `role` keeps one end's proof from serving as the other's.
std::string proof_of(const std::string& key, std::string_view role, const std::string& nonces) {
  return hmac_sha256(key, std::string(role) + nonces);
}

void expect_proof(int socket, const std::string& expected) {
  const std::string given = read_exactly(socket, kProofSize, kProofPatienceMs);
  if (CRYPTO_memcmp(given.data(), expected.data(), kProofSize) != 0)
    throw ConnectionError("the other end does not have this job's key");
}

}  // namespace

void prove_key_as_visitor(int socket, const std::string& key) {
  const std::string own = random_hex(kNonceSize / 2);
  const std::string nonces = read_exactly(socket, kNonceSize, kProofPatienceMs) + own;
  write_or_throw(socket, own + proof_of(key, "visitor", nonces));
  expect_proof(socket, proof_of(key, "gate", nonces));
}

void prove_key_as_gate(int socket, const std::string& key) {
  std::string nonces = random_hex(kNonceSize / 2);
  write_or_throw(socket, nonces);
  nonces += read_exactly(socket, kNonceSize, kProofPatienceMs);
  expect_proof(socket, proof_of(key, "visitor", nonces));
  write_or_throw(socket, proof_of(key, "gate", nonces));
}

Fd dial_gate(const HostPort& address, const std::string& key) {
  Fd socket = connect_tcp(address, std::chrono::seconds(5));
  const timeval never{};
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &never, sizeof never);
  prove_key_as_visitor(socket.get(), key);
  return socket;
}

void send_frame(int socket, const Json& header, std::string_view payload) {
  std::string wire;
  append_frame(wire, header, payload);
  write_or_throw(socket, wire);
}

Json read_frame(int socket, std::string* payload) {
  std::array<uint32_t, 2> sizes{};
  std::string wire = read_exactly(socket, sizeof sizes, payload != nullptr ? -1 : kFramePatienceMs);
  std::memcpy(sizes.data(), wire.data(), sizeof sizes);
  const size_t size = size_t{le32toh(sizes[0])} + le32toh(sizes[1]);
  Json header;
  if (size <= size_t{64} << 20U) {
    FrameReader().feed(wire + read_exactly(socket, size, kFramePatienceMs),
                       [&](const Json& found, std::string_view bytes) {
                         header = found;
                         if (payload != nullptr) *payload = bytes;
                       });
  }
  if (!header.is_object()) throw ConnectionError("the other end does not speak Covey's protocol");
  return header;
}

void read_pieces(int input, const std::function<void(std::string_view)>& take) {
  std::string block(size_t{128} << 10U, '\0');
  for (pollfd wanted{input, POLLIN, 0};; poll(&wanted, 1, -1)) {
    const ssize_t count = read(input, block.data(), block.size());
    if (count > 0) take({block.data(), static_cast<size_t>(count)});
    if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN)) return;
  }
}

}  // namespace covey
