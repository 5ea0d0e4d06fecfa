#include "pool/lines/listener.h"

#include <sys/epoll.h>

#include <cerrno>

#include "pool/transport/dial.h"

namespace covey::pool {
namespace {

constexpr size_t kMostUnproven = 256;
constexpr int kSecondsToProve = 10;

}  // namespace

CallerListener::CallerListener(Fd socket, Credentials credentials, Duration silence,
                               std::shared_ptr<Inbox> inbox)
    : socket_(std::move(socket)),
      credentials_(std::move(credentials)),
      silence_(silence),
      inbox_(std::move(inbox)) {
  set_nonblocking(socket_.get());
}

void CallerListener::start() const { hub().call_when_ready(id(), socket_.get(), EPOLLIN); }

void CallerListener::on_ready() {
  auto stream = accept_stream(socket_.get(), credentials_, silence_);
  // With no descriptors left the socket stays readable, so it rests for a second.
  if (stream || (errno != EMFILE && errno != ENFILE)) start();
  if (!std::exchange(awaits_second_, true)) hub().call_within_second(id());
  if (!stream) return;
  forget_those_known();
  if (strangers_.size() >= kMostUnproven) {
    if (const auto oldest = strangers_.front().line.lock()) oldest->close({"it made room"});
  }
  const auto line = make_served<Line>(inbox_, Line::Use::kAnswering);
  line->attach(std::move(stream));
  strangers_.push_back({line});
}

void CallerListener::on_second() {
  forget_those_known();
  for (Stranger& stranger : strangers_) {
    const auto line = stranger.line.lock();
    if (line && ++stranger.seconds > kSecondsToProve) line->close({"it did not prove the key"});
  }
  awaits_second_ = !strangers_.empty();
  if (awaits_second_) hub().call_within_second(id());
  start();
}

void CallerListener::forget_those_known() {
  std::erase_if(strangers_, [](const Stranger& stranger) {
    const auto line = stranger.line.lock();
    return !line || line->is_open() || line->failure();
  });
}

}  // namespace covey::pool
