#pragma once

// Reaching a head or an actor. Each listens on an abstract Unix socket for its own machine, and on
// TCP for the others. The former is tried first, so nobody has to know which machine is which.

#include <memory>
#include <string>

#include "base/time.h"
#include "pool/transport/stream.h"

namespace covey::pool {

// In TLS, where the address that a caller uses is not known to the head.
inline constexpr const char* kHeadName = "head";

// The abstract socket of a head that listens on `listener` too.
std::string local_name_of(const Fd& listener);
// The numeric address of this end of a TCP socket.
std::string own_host_of(int socket);

// Throws Error.
Fd listen_locally(const std::string& name);

// Null if nobody is waiting. The kernel breaks a TCP connection whose peer is silent for `silence`.
std::unique_ptr<Stream> accept_stream(int listener, const Credentials& credentials,
                                      Duration silence);
void break_after(int socket, Duration silence);

// `address` is HOST:PORT, or @NAME for a private pool. Each `attempt` tries another of the host's
// addresses. These two throw Broken.
std::unique_ptr<Stream> dial_head(const std::string& address, const std::string& key,
                                  Duration silence, int attempt);
std::unique_ptr<Stream> dial_actor(const Credentials& credentials, const std::string& host,
                                   int port, Duration silence);

}  // namespace covey::pool
