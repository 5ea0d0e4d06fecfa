#include "pool/transport/packet.h"
#include "pool/transport/stream.h"

namespace covey::pool {
namespace {

class TlsStream final : public Stream {
 public:
  TlsStream(Fd socket, const Credentials& credentials, Side side)
      : Stream(std::move(socket)),
        session_(fd(), side, {kWireVersion, credentials.key, "tcp " + credentials.name}) {}

  bool passes_files() const override { return false; }
  bool holds_data() const override { return session_.holds_data(); }

  Handshake shake_hands() override {
    return or_broken([&] { return session_.shake_hands(); });
  }

  size_t read(std::span<char> room, std::deque<Fd>& /*files*/) override {
    const std::optional<size_t> count = or_broken([&] { return session_.read(room); });
    if (!count) throw closed_by_peer();
    return *count;
  }

  size_t write(std::string_view bytes, const Fd& /*file*/) override {
    return or_broken([&] { return session_.write(bytes); });
  }

 private:
  PskSession session_;
};

}  // namespace

Broken broken_by(const PskError& error) {
  if (error.kind() == PskError::Kind::kOtherKey) return wrong_key();
  if (error.kind() == PskError::Kind::kBroken) return {error.what()};
  return {"it is no pool, or runs another release of Covey", true};
}

std::unique_ptr<Stream> tls_stream(Fd socket, const Credentials& credentials, Side side) {
  return std::make_unique<TlsStream>(std::move(socket), credentials, side);
}

}  // namespace covey::pool
