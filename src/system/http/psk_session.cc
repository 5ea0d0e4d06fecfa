#include "system/http/psk_session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>

#include <cerrno>
#include <mutex>

#include "base/sha256.h"

namespace covey {
namespace {

// Making, opening and freeing a session take locks inside OpenSSL, which a fork would leave locked
// for ever in the child. This is registered before all others, so a fork takes it last.
std::mutex openssl_mutex;
[[maybe_unused]] const int kHeldDuringForks = pthread_atfork(
    [] { openssl_mutex.lock(); }, [] { openssl_mutex.unlock(); }, [] { openssl_mutex.unlock(); });

}  // namespace

struct PskSession::Callbacks {
  static PskSession& owner_of(const SSL* session) {
    return *static_cast<PskSession*>(SSL_get_app_data(session));
  }

  static unsigned offer_secret(SSL* session, const char* /*hint*/, char* identity,
                               unsigned identity_room, unsigned char* secret, unsigned room) {
    identity[owner_of(session).protocol_.copy(identity, identity_room - 1)] = '\0';
    return find_secret(session, identity, secret, room);
  }

  static unsigned find_secret(SSL* session, const char* identity, unsigned char* secret,
                              unsigned room) {
    const PskSession& owner = owner_of(session);
    if (identity == nullptr || identity != owner.protocol_) return 0;
    return static_cast<unsigned>(owner.secret_.copy(reinterpret_cast<char*>(secret), room));
  }

  static SSL_CTX* context() {
    static SSL_CTX* const kContext = [] {
      // Other threads may be inside OpenSSL when the process exits.
      OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
      SSL_CTX* made = SSL_CTX_new(TLS_method());
      if (made == nullptr) throw PskError(PskError::Kind::kBroken, "cannot set up TLS");
      SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION);
      SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256");
      SSL_CTX_set_psk_client_callback(made, offer_secret);
      SSL_CTX_set_psk_server_callback(made, find_secret);
      SSL_CTX_set_num_tickets(made, 0);
      SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
      // Its extra record is one whose header nothing checks.
      SSL_CTX_clear_options(made, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
      SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
      return made;
    }();
    return kContext;
  }

  template <typename Call>
  static int transfer(BIO* socket, int direction, Call call) {
    PskSession& owner = *static_cast<PskSession*>(BIO_get_data(socket));
    const ssize_t count = call(owner.socket_);
    owner.socket_error_ = count < 0 ? errno : 0;
    BIO_clear_retry_flags(socket);
    if (owner.socket_error_ == EAGAIN || owner.socket_error_ == EINTR)
      BIO_set_flags(socket, direction | BIO_FLAGS_SHOULD_RETRY);
    return static_cast<int>(count);
  }

  // OpenSSL's own would raise SIGPIPE, which is not ours to ignore in a user's Python.
  static const BIO_METHOD* socket_method() {
    static const BIO_METHOD* const kMethod = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket");
      BIO_meth_set_read(made, [](BIO* socket, char* room, int size) {
        return transfer(socket, BIO_FLAGS_READ, [&](int fd) {
          return recv(fd, room, static_cast<size_t>(size), MSG_DONTWAIT);
        });
      });
      BIO_meth_set_write(made, [](BIO* socket, const char* bytes, int size) {
        return transfer(socket, BIO_FLAGS_WRITE, [&](int fd) {
          return send(fd, bytes, static_cast<size_t>(size), MSG_DONTWAIT | MSG_NOSIGNAL);
        });
      });
      BIO_meth_set_ctrl(
          made, [](BIO*, int order, long, void*) { return order == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    return kMethod;
  }
};

PskSession::PskSession(int socket, Side side, const Terms& terms)
    : socket_(socket),
      protocol_(terms.protocol),
      secret_(sha256_of(sha256_of(terms.scope).append(terms.key))) {
  const std::scoped_lock lock(openssl_mutex);
  session_ = SSL_new(Callbacks::context());
  BIO* transport = session_ != nullptr ? BIO_new(Callbacks::socket_method()) : nullptr;
  if (transport == nullptr) {
    SSL_free(session_);
    throw PskError(PskError::Kind::kBroken, "cannot set up TLS");
  }
  BIO_set_data(transport, this);
  BIO_set_init(transport, 1);
  SSL_set_bio(session_, transport, transport);
  SSL_set_app_data(session_, this);
  // No authority is trusted, so no certificate can stand in for the key.
  if (side == Side::kDialling) SSL_set_verify(session_, SSL_VERIFY_PEER, nullptr);
  (side == Side::kListening ? SSL_set_accept_state : SSL_set_connect_state)(session_);
}

PskSession::~PskSession() {
  const std::scoped_lock lock(openssl_mutex);
  SSL_free(session_);
}

PskSession::Handshake PskSession::shake_hands() {
  const std::scoped_lock lock(openssl_mutex);
  ERR_clear_error();
  const int result = SSL_do_handshake(session_);
  if (result != 1) return waits_for(result);
  if (SSL_session_reused(session_) != 1)
    throw PskError(PskError::Kind::kOtherKey, "the other end has another key");
  is_open_ = true;
  return Handshake::kDone;
}

std::optional<size_t> PskSession::read(std::span<char> room) {
  size_t count = 0;
  ERR_clear_error();
  if (SSL_read_ex(session_, room.data(), room.size(), &count) == 1) return count;
  if (SSL_get_error(session_, 0) == SSL_ERROR_ZERO_RETURN) return std::nullopt;
  waits_for(0);
  return 0;
}

size_t PskSession::write(std::string_view bytes) {
  size_t count = 0;
  ERR_clear_error();
  if (SSL_write_ex(session_, bytes.data(), bytes.size(), &count) != 1) waits_for(0);
  return count;
}

bool PskSession::end_output() {
  ERR_clear_error();
  const int result = SSL_shutdown(session_);
  if (result < 0) waits_for(result);
  return result >= 0;
}

bool PskSession::holds_data() const { return SSL_pending(session_) > 0; }

PskSession::Handshake PskSession::waits_for(int result) const {
  using Kind = PskError::Kind;
  const int error = SSL_get_error(session_, result);
  if (error == SSL_ERROR_WANT_READ) return Handshake::kAwaitsData;
  if (error == SSL_ERROR_WANT_WRITE) return Handshake::kAwaitsRoom;
  const int reason = ERR_GET_REASON(ERR_peek_error());
  ERR_clear_error();
  if (error != SSL_ERROR_SSL) {
    const bool is_closed =
        socket_error_ == 0 || socket_error_ == EPIPE || socket_error_ == ECONNRESET;
    throw PskError(Kind::kBroken,
                   is_closed ? "the connection was closed" : error_text(socket_error_));
  }
  if (is_open_) throw PskError(Kind::kBroken, "what it sent was damaged");
  if (reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER ||
      reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR) {
    throw PskError(Kind::kOtherKey, "the other end has another key");
  }
  throw PskError(Kind::kOtherProtocol, "the other end is not Covey, or is another release of it");
}

void PskSession::prepare() {
  const std::scoped_lock lock(openssl_mutex);
  Callbacks::context();
}

}  // namespace covey
