#pragma once

// A TLS connection under the job's key, behind a plain socket that can be polled, shared by threads
// and handed to another process.
//
// A thread carries the bytes, 64 KiB at a time in each direction, so a slow reader slows the
// writer. `shutdown` ends one direction, as over TCP. A connection that is damaged or cut delivers
// what came before, and is then closed both ways.

#include <future>
#include <string>

#include "system/http/psk_session.h"
#include "system/http/tcp.h"
#include "system/os/fd.h"

namespace covey {

struct Tunnel {
  Fd socket;
  // Ready some time after `socket` is closed, when all that was written to it has left or never
  // will. A process that exits before then cuts the connection.
  std::future<void> closed;
};

// These wait for the handshake, and throw ConnectionError.
Tunnel open_tunnel(Fd connection, PskSession::Side side, const std::string& key);
Tunnel tunnel_to_gate(const HostPort& address, const std::string& key);

}  // namespace covey
