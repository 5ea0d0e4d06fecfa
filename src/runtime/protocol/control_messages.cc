#include "runtime/protocol/control_messages.h"

#include "base/json.h"

namespace covey {

COVEY_JSON_MEMBERS(JobEnded, state)
COVEY_JSON_MEMBERS(PhaseChanged, phase, attempt, size, wanted, room)
COVEY_JSON_MEMBERS(TakeStacks, request)

Json encode_request(const ControlRequest& message) { return tagged_json(message); }
Json encode_notice(const ControlNotice& message) { return tagged_json(message); }

std::optional<ControlRequest> decode_request(const Json& header) {
  return from_tagged_json<ControlRequest>(header);
}
std::optional<ControlNotice> decode_notice(const Json& header) {
  return from_tagged_json<ControlNotice>(header);
}

}  // namespace covey
