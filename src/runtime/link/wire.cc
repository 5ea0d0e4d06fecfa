#include "runtime/link/wire.h"

#include <endian.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/json.h"
#include "runtime/link/tunnel.h"
#include "system/http/connection.h"

namespace covey {
namespace {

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

}  // namespace

Fd dial_gate(const HostPort& address, const std::string& key) {
  return tunnel_to_gate(address, key).socket;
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
