#include "system/http/connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "base/format.h"
#include "system/os/system.h"

namespace covey {
namespace {

std::string tls_problem() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return error_text(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

TlsContext new_context(const SSL_METHOD* method) {
  TlsContext context(SSL_CTX_new(method), SSL_CTX_free);
  if (!context) throw Error("cannot set up TLS: " + tls_problem());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // HTTP marks the ends of its own messages.
  SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  return context;
}

std::unique_ptr<BIO, int (*)(BIO*)> reader_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

std::vector<std::shared_ptr<X509>> certificates_in(const std::string& pem) {
  std::vector<std::shared_ptr<X509>> certificates;
  const auto reader = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();
  return certificates;
}

}  // namespace

TlsContext tls_for_server(const std::string& certificate_file, const std::string& key_file) {
  TlsContext context = new_context(TLS_server_method());
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_file.c_str()) != 1) {
    throw Error(format("--tls-cert: cannot use {}: {}", certificate_file, tls_problem()));
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    throw Error(format("--tls-key: cannot use {}: {}", key_file, tls_problem()));
  }
  return context;
}

TlsContext tls_for_client(const std::string& authorities) {
  TlsContext context = new_context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (authorities.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), authorities.c_str()) != 1) {
    throw Error(format("cannot read certificates from {}: {}", authorities, tls_problem()));
  }
  return context;
}

TlsContext tls_for_peer(const std::string& authorities, bool verifies,
                        const TlsIdentity& identity) {
  TlsContext context = new_context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  if (authorities.empty() && verifies) SSL_CTX_set_default_verify_paths(context.get());
  for (const auto& authority : certificates_in(authorities))
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), authority.get());
  if (identity.certificate.empty()) return context;
  const auto chain = certificates_in(identity.certificate);
  const auto no_passphrase = [](char*, int, int, void*) { return 0; };
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(reader_of(identity.key).get(), nullptr, no_passphrase, nullptr),
      EVP_PKEY_free);
  if (chain.empty() || !key || SSL_CTX_use_certificate(context.get(), chain[0].get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), key.get()) != 1) {
    throw Error("cannot use the client's certificate and key: " + tls_problem());
  }
  for (size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context.get(), chain[i].get());
  return context;
}

void Connection::FreeTls::operator()(ssl_st* session) const { SSL_free(session); }

Connection::Connection(Fd socket) : socket_(std::move(socket)) { set_nonblocking(socket_.get()); }

void Connection::await(short events, Instant deadline) const {
  using namespace std::chrono_literals;
  for (pollfd wanted{fd(), events, 0};;) {
    const Duration left = std::min<Duration>(deadline - now(), 1h);
    if (left <= 0s) throw ConnectionError("it took too long", true);
    const auto ms = std::chrono::ceil<std::chrono::milliseconds>(left).count();
    if (poll(&wanted, 1, static_cast<int>(ms)) > 0) return;
  }
}

short Connection::needed_by_tls(int result) const {
  const int need = SSL_get_error(tls_.get(), result);
  if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE) {
    throw ConnectionError("TLS failed: " + tls_problem());
  }
  return need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
}

void Connection::await_tls(int result, Instant deadline) const {
  await(needed_by_tls(result), deadline);
}

void Connection::start_tls(const TlsContext& context) {
  std::unique_ptr<ssl_st, FreeTls> session(SSL_new(context.get()));
  // In a tunnel through an https proxy, the new session's records travel in the old one's.
  BIO* const below = session ? BIO_new(tls_ ? BIO_f_ssl() : BIO_s_socket()) : nullptr;
  if (below == nullptr) throw ConnectionError(tls_problem());
  if (tls_) {
    BIO_set_ssl(below, tls_.release(), BIO_CLOSE);
  } else {
    BIO_set_fd(below, fd(), BIO_NOCLOSE);
  }
  SSL_set_bio(session.get(), below, below);
  tls_ = std::move(session);
}

void Connection::accept_tls(const TlsContext& context, Instant deadline) {
  start_tls(context);
  for (int result = 0; (result = SSL_accept(tls_.get())) != 1;) await_tls(result, deadline);
}

void Connection::connect_tls(const TlsContext& context, const std::string& host, Instant deadline,
                             std::string_view advice) {
  start_tls(context);
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host.c_str()) != 1) {
    if (SSL_set1_host(tls_.get(), host.c_str()) != 1) throw ConnectionError(tls_problem());
    SSL_set_tlsext_host_name(tls_.get(), host.c_str());
  }
  ERR_clear_error();
  for (int result = 0; (result = SSL_connect(tls_.get())) != 1;) {
    if (const long verdict = SSL_get_verify_result(tls_.get());
        verdict != X509_V_OK && SSL_get_verify_mode(tls_.get()) != SSL_VERIFY_NONE) {
      throw Error(format("the certificate of {} is not trusted: {}; {}", host,
                         X509_verify_cert_error_string(verdict), advice),
                  kExitUnavailable);
    }
    await_tls(result, deadline);
  }
}

Connection::Arrival Connection::read_now(std::string& buffer) {
  std::array<char, size_t{32} << 10U> block;
  const ssize_t count = tls_ ? SSL_read(tls_.get(), block.data(), static_cast<int>(block.size()))
                             : recv(fd(), block.data(), block.size(), 0);
  if (count > 0) {
    buffer.append(block.data(), static_cast<size_t>(count));
    return Arrival::kBytes;
  }
  if (tls_ ? SSL_get_error(tls_.get(), static_cast<int>(count)) == SSL_ERROR_ZERO_RETURN
           : count == 0) {
    return Arrival::kEnd;
  }
  if (!tls_ && errno != EAGAIN && errno != EINTR) throw ConnectionError(error_text(errno));
  awaited_ = tls_ ? needed_by_tls(static_cast<int>(count)) : short{POLLIN};
  return Arrival::kNothing;
}

bool Connection::read_some(std::string& buffer, Instant deadline) {
  for (;; await(awaited_, deadline)) {
    if (now() > deadline) throw ConnectionError("it took too long", true);
    const Arrival arrival = read_now(buffer);
    if (arrival != Arrival::kNothing) return arrival == Arrival::kBytes;
  }
}

void Connection::write(std::string_view bytes, Duration patience) {
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), size_t{1} << 20U);
    const ssize_t count = tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(size))
                               : send(fd(), bytes.data(), size, MSG_NOSIGNAL);
    if (count > 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (tls_) {
      await_tls(static_cast<int>(count), now() + patience);
    } else if (errno == EAGAIN || errno == EINTR) {
      await(POLLOUT, now() + patience);
    } else {
      throw ConnectionError(error_text(errno));
    }
  }
}

bool Connection::peer_has_left() const {
  pollfd wanted{fd(), POLLRDHUP, 0};
  return poll(&wanted, 1, 0) > 0;
}

void Connection::close_gently() {
  if (tls_) SSL_shutdown(tls_.get());
  tls_.reset();
  shutdown(fd(), SHUT_WR);
  const Instant deadline = now() + std::chrono::seconds(2);
  for (std::string unread; read_some(unread, deadline);) unread.clear();
}

}  // namespace covey
