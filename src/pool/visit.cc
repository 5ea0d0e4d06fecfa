#include "pool/visit.h"

#include <poll.h>

#include <array>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "pool/peer.h"
#include "pool/settings.h"
#include "pool/transport/dial.h"
#include "system/os/socket.h"

namespace covey::pool {
namespace {

// Absent if the head took the question and went.
std::optional<Message> ask_head(const PoolAccess& pool, const Json& note, Duration patience) {
  try {
    Link link;
    link.attach(dial_head(pool.address, pool.key, kDefaultSilence, 0));
    const std::string text = dump(note);
    link.send(Kind::kNote, 1, std::array<std::string_view, 1>{text});
    std::vector<Message> answers;
    bool was_open = false;
    for (link.flush(); answers.empty() && !link.failure(); link.flush()) {
      was_open = link.is_open();
      pollfd wanted{link.fd(), static_cast<int16_t>(POLLIN | (link.awaits_room() ? POLLOUT : 0)),
                    0};
      const Duration limit = was_open ? patience : kDefaultSilence;
      if (poll(&wanted, 1, static_cast<int>(limit / std::chrono::milliseconds(1))) == 0) {
        const std::optional<pid_t> pid = stopped_peer(link.fd());
        throw Broken{!pid ? "it did not answer"
                          : format("its head, process {0}, has been stopped by a signal; `kill "
                                   "-CONT {0}` lets it go on, and `covey pool stop` ends it",
                                   *pid)};
      }
      link.receive(answers);
    }
    if (answers.empty() && !was_open) throw Broken(*link.failure());
    if (answers.empty()) return std::nullopt;
    if (answers.front().kind == Kind::kFailure) throw Error(std::string(answers.front().text()));
    return answers.front();
  } catch (const Broken& broken) {
    throw Error(format("cannot reach the pool at {}: {}", pool.address, broken.reason),
                kExitUnavailable);
  }
}

Message answer_to(const PoolAccess& pool, const Json& note) {
  if (const std::optional<Message> answer = ask_head(pool, note, kDefaultSilence)) return *answer;
  throw Error(format("the pool at {} closed the connection", pool.address), kExitUnavailable);
}

}  // namespace

Json pool_status(const PoolAccess& pool) { return note_in(answer_to(pool, {{"type", "status"}})); }

std::string actor_log(const PoolAccess& pool, const std::string& actor, int lines) {
  return std::string(
      answer_to(pool, {{"type", "logs"}, {"actor", actor}, {"lines", lines}}).text(1));
}

void stop_pool(const PoolAccess& pool) {
  ask_head(pool, {{"type", "stop"}}, std::chrono::minutes(1));
}

}  // namespace covey::pool
