#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cerrno>

#include "base/sha256.h"
#include "pool/transport/packet.h"
#include "pool/transport/stream.h"

namespace covey::pool {
namespace {

unsigned copy_secret(const SSL* session, unsigned char* secret, unsigned room) {
  const auto& ours = *static_cast<const std::string*>(SSL_get_app_data(session));
  return static_cast<unsigned>(ours.copy(reinterpret_cast<char*>(secret), room));
}

unsigned offer_secret(SSL* session, const char* /*hint*/, char* identity, unsigned identity_room,
                      unsigned char* secret, unsigned room) {
  identity[kWireVersion.copy(identity, identity_room - 1)] = '\0';
  return copy_secret(session, secret, room);
}

unsigned find_secret(SSL* session, const char* identity, unsigned char* secret, unsigned room) {
  return identity != nullptr && identity == kWireVersion ? copy_secret(session, secret, room) : 0;
}

SSL_CTX* pool_context() {
  static SSL_CTX* const kContext = [] {
    // Other threads may be inside OpenSSL when the process exits.
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
    SSL_CTX* context = SSL_CTX_new(TLS_method());
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_psk_client_callback(context, offer_secret);
    SSL_CTX_set_psk_server_callback(context, find_secret);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return context;
  }();
  return kContext;
}

class TlsStream final : public Stream {
 public:
  TlsStream(Fd socket, const Credentials& credentials, Side side)
      : Stream(std::move(socket)),
        secret_(hmac_sha256(credentials.key, "tls " + credentials.name)),
        session_(SSL_new(pool_context()), SSL_free) {
    SSL_set_fd(session_.get(), fd());
    SSL_set_app_data(session_.get(), &secret_);
    // No authority is trusted, so no certificate can stand in for the key.
    if (side == Side::kDialling) SSL_set_verify(session_.get(), SSL_VERIFY_PEER, nullptr);
    (side == Side::kListening ? SSL_set_accept_state : SSL_set_connect_state)(session_.get());
  }

  bool passes_files() const override { return false; }
  bool holds_data() const override { return SSL_pending(session_.get()) > 0; }

  Handshake shake_hands() override {
    ERR_clear_error();
    const int result = SSL_do_handshake(session_.get());
    if (result != 1) return waits_for(result);
    if (SSL_session_reused(session_.get()) != 1) throw wrong_key();
    return Handshake::kDone;
  }

  size_t read(std::span<char> room, std::deque<Fd>& /*files*/) override {
    size_t count = 0;
    ERR_clear_error();
    if (SSL_read_ex(session_.get(), room.data(), room.size(), &count) != 1) waits_for(0);
    return count;
  }

  size_t write(std::string_view bytes, const Fd& /*file*/) override {
    size_t count = 0;
    ERR_clear_error();
    if (SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &count) != 1) waits_for(0);
    return count;
  }

 private:
  Handshake waits_for(int result) const {
    const int system_error = errno;
    const int error = SSL_get_error(session_.get(), result);
    if (error == SSL_ERROR_WANT_READ) return Handshake::kAwaitsData;
    if (error == SSL_ERROR_WANT_WRITE) return Handshake::kAwaitsRoom;
    if (error == SSL_ERROR_SYSCALL && system_error != 0) throw Broken{error_text(system_error)};
    if (error != SSL_ERROR_SSL) throw closed_by_peer();
    if (SSL_is_init_finished(session_.get()) == 1) throw Broken{"what it sent was damaged"};
    const int alert = ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET;
    if (alert == SSL_AD_ILLEGAL_PARAMETER || alert == SSL_AD_DECRYPT_ERROR) throw wrong_key();
    throw Broken{"it is no pool, or runs another release of Covey", true};
  }

  std::string secret_;
  std::unique_ptr<SSL, void (*)(SSL*)> session_;
};

}  // namespace

void prepare_tls() { pool_context(); }

std::unique_ptr<Stream> tls_stream(Fd socket, const Credentials& credentials, Side side) {
  return std::make_unique<TlsStream>(std::move(socket), credentials, side);
}

}  // namespace covey::pool
