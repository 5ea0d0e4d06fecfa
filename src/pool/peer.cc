#include "pool/peer.h"

#include <fcntl.h>

#include <array>

#include "base/json.h"

namespace covey::pool {
namespace {

Fd copy_of_descriptor(int fd) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) throw_errno("cannot take another connection");
  return copy;
}

}  // namespace

Json note_in(const Message& message) { return Json::parse(message.text()); }

Peer::Peer(EventLoop& loop, std::unique_ptr<Stream> stream, OnMessage on_message,
           OnClosed on_closed)
    : watch_(loop, copy_of_descriptor(stream->fd())),
      on_message_(std::move(on_message)),
      on_closed_(std::move(on_closed)) {
  link_.attach(std::move(stream));
  watch_.when_readable([this] { receive(); });
  flush();
}

void Peer::receive() {
  std::vector<Message> messages;
  if (link_.receive(messages)) silent_ticks_ = 0;
  try {
    for (const Message& message : messages) on_message_(message);
  } catch (const Json::exception&) {
    close({"it sent a note that makes no sense"});
  }
  if (link_.failure()) {
    const Broken why = *link_.failure();
    std::exchange(on_closed_, {})(why);
    return;
  }
  watch_.when_readable([this] { receive(); });
  flush();
}

void Peer::flush() {
  if (awaits_room_) return;
  link_.flush();
  awaits_room_ = link_.awaits_room();
  if (!awaits_room_) return;
  watch_.when_writable([this] {
    awaits_room_ = false;
    flush();
    if (!awaits_room_ && on_drained_) on_drained_();
  });
}

void Peer::send(Kind kind, uint64_t id, const Json& note, std::string_view payload) {
  const std::string text = dump(note);
  link_.send(kind, id, std::array<std::string_view, 2>{text, payload});
  flush();
}

void Peer::refuse(uint64_t id, std::string_view reason) {
  link_.send(Kind::kFailure, id, std::array{reason});
  flush();
}

void Peer::send_blob(uint64_t id, const SharedMemory& blob) {
  link_.send_blob(Kind::kReply, id, blob);
  flush();
}

int Peer::tick() {
  link_.sweep();
  return ++silent_ticks_;
}

}  // namespace covey::pool
