#pragma once

// Talking to a gate, with calls that block. Failures throw ConnectionError.

#include <functional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "runtime/protocol/frame.h"
#include "system/http/tcp.h"
#include "system/os/fd.h"

namespace covey {

// Opens a connection to one gate, on which both ends have proved the job's key. One that breaks
// reads as closed, so a conversation marks its own end. The last bytes that are written before the
// process exits may not be sent.
using Dial = std::function<Fd()>;

Fd dial_gate(const HostPort& address, const std::string& key);

// The first frame of a connection says what it is for. Reading it reads no further.
void send_frame(int socket, const Json& header, std::string_view payload = {});
Json read_frame(int socket, std::string* payload = nullptr);

// Calls `take` with each piece, until the input ends.
void read_pieces(int input, const std::function<void(std::string_view)>& take);

}  // namespace covey
