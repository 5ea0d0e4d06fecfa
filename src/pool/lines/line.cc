#include "pool/lines/line.h"

#include <poll.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "pool/transport/dial.h"

namespace covey::pool {
namespace {

// With this many calls unanswered the actor has work, so small ones may wait to be sent together.
constexpr size_t kDeepPipeline = 8;
constexpr size_t kLargestHeldBack = size_t{16} << 10U;

}  // namespace

Ticket::~Ticket() {
  if (is_seen_ || !answer_ || answer_->kind != Kind::kFailure) return;
  if (line_->use_ != Line::Use::kAsking || line_->is_inherited()) return;
  if (const auto inbox = line_->inbox_.lock()) inbox->deliver({.message = std::move(answer_)});
}

const std::optional<Message>& Ticket::answer() {
  is_seen_ = true;
  return answer_;
}

void Line::attach(std::unique_ptr<Stream> stream) {
  const std::lock_guard lock(mutex_);
  if (link_.failure() || link_.fd() >= 0) return;
  if (use_ == Use::kAnswering) self_ = shared_from_this();
  link_.attach(std::move(stream));
  link_.flush();
  settle();
}

void Line::close(Broken why) {
  if (is_inherited()) return;
  const std::lock_guard lock(mutex_);
  if (!pending_.empty()) read_to_end();
  link_.close(std::move(why));
  settle();
}

// Answers that came before the end still count.
void Line::read_to_end() {
  while (link_.is_open() && link_.receive(arrived_)) hand_out();
}

void Line::break_after(Duration silence) {
  const std::lock_guard lock(mutex_);
  if (!link_.is_local()) pool::break_after(link_.fd(), silence);
}

std::optional<Broken> Line::failure() {
  if (is_inherited()) return Broken{"the call was made by the process that this one is a fork of"};
  const std::lock_guard lock(mutex_);
  return link_.failure();
}

bool Line::is_open() {
  const std::lock_guard lock(mutex_);
  return link_.is_open();
}

bool Line::is_busy() {
  if (is_inherited()) return false;
  const std::lock_guard lock(mutex_);
  return !pending_.empty();
}

void Line::queue(Kind kind, uint64_t id, const Content& content) {
  content.blob ? link_.send_blob(kind, id, content.blob) : link_.send(kind, id, content.parts);
}

void Line::send(Kind kind, uint64_t id, const Content& content) {
  if (is_inherited()) return;
  const std::lock_guard lock(mutex_);
  queue(kind, id, content);
  if (!link_.awaits_room()) link_.flush();
  settle();
}

std::shared_ptr<Ticket> Line::ask(Kind kind, const Content& content, bool will_wait) {
  if (is_inherited()) return nullptr;
  const std::lock_guard lock(mutex_);
  // Nobody reads an idle line, and TCP takes one more write after its peer has closed.
  if (use_ == Use::kAsking && pending_.empty() && !link_.is_local()) read_to_end();
  if (!link_.failure()) {
    queue(kind, next_request_, content);
    if (!will_wait && pending_.size() >= kDeepPipeline && link_.backlog() < kLargestHeldBack) {
      if (!std::exchange(flushes_soon_, true)) hub().call_soon(id());
    } else if (!link_.awaits_room()) {
      link_.flush();
    }
  }
  if (!link_.can_write()) read_to_end();
  if (link_.failure()) {
    settle();
    return nullptr;
  }
  auto ticket = std::make_shared<Ticket>(shared_from_this());
  pending_.emplace(next_request_++, ticket);
  settle(will_wait);
  return ticket;
}

void Line::wait(const Ticket& ticket, int milliseconds) {
  std::unique_lock lock(mutex_);
  if (ticket.is_done()) return;
  if (flushes_soon_ && !link_.awaits_room()) link_.flush();
  if (has_reader_ || !link_.is_open()) {
    settle();
    if (!ticket.is_done()) changed_.wait_for(lock, std::chrono::milliseconds(milliseconds));
    return;
  }
  has_reader_ = true;
  settle();
  pollfd wanted{link_.fd(), POLLIN, 0};
  lock.unlock();
  const bool is_readable =
      spinner_.wait(milliseconds, [&](int limit) { return poll(&wanted, 1, limit); }) > 0;
  lock.lock();
  has_reader_ = false;
  if (is_readable) link_.receive(arrived_);
  hand_out();
  settle();
}

void Line::notify(Ticket& ticket, const std::shared_ptr<Inbox>& inbox, uint64_t token) {
  if (!is_inherited()) {
    const std::lock_guard lock(mutex_);
    if (!ticket.is_done()) {
      std::erase_if(ticket.listeners_, [](const auto& other) { return other.first.expired(); });
      ticket.listeners_.emplace_back(inbox, token);
      settle();
      return;
    }
  }
  inbox->deliver({.token = token});
}

void Line::drain(int milliseconds) {
  if (is_inherited()) return;
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(milliseconds),
                    [this] { return link_.backlog() == 0; });
}

void Line::on_ready() {
  const std::lock_guard lock(mutex_);
  armed_for_ = 0;
  link_.flush();
  if (!has_reader_ && !is_read_by_inbox_) link_.receive(arrived_);
  hand_out();
  settle();
}

void Line::on_soon() {
  const std::lock_guard lock(mutex_);
  flushes_soon_ = false;
  link_.flush();
  settle();
}

void Line::on_second() {
  const std::lock_guard lock(mutex_);
  sweeps_soon_ = false;
  link_.sweep();
  settle();
}

void Line::hand_out() {
  for (Message& message : arrived_) {
    // Nothing that comes here is passed on.
    message.memory->file.reset();
    if (message.kind < Kind::kReply) {
      const auto inbox = use_ == Use::kAsking ? nullptr : inbox_.lock();
      if (inbox) inbox->deliver({shared_from_this(), std::move(message)});
    } else if (const auto asked = pending_.extract(message.id)) {
      asked.mapped()->answer_ = std::move(message);
      finish(*asked.mapped());
    }
  }
  arrived_.clear();
  changed_.notify_all();
}

void Line::finish(Ticket& ticket) {
  ticket.is_done_ = true;
  for (const auto& [listener, token] : ticket.listeners_) {
    if (const auto inbox = listener.lock()) inbox->deliver({.token = token});
  }
}

// Asks the hub for whatever the link now needs. A watch that is no longer needed is left to fire.
void Line::settle(bool will_wait) {
  // A sender on another machine would take a long call for silence, so there the hub reads.
  if (use_ == Use::kAnswering && !is_read_by_inbox_ && link_.is_open() && link_.is_local()) {
    try {
      if (const auto inbox = inbox_.lock()) {
        inbox->watch(link_.fd(), [line = shared_from_this()] {
          const std::lock_guard lock(line->mutex_);
          line->link_.receive(line->arrived_);
          line->hand_out();
          line->settle();
        });
      }
      is_read_by_inbox_ = true;
    } catch (const Error& error) {
      link_.close({error.what()});
    }
  }
  if (link_.failure()) {
    end();
    return;
  }
  if (link_.fd() < 0) return;
  const bool expects = use_ != Use::kAsking || !pending_.empty();
  const bool is_read = has_reader_ || will_wait || is_read_by_inbox_;
  const uint32_t events = (!link_.is_open() || (expects && !is_read) ? uint32_t{EPOLLIN} : 0) |
                          (link_.awaits_room() ? uint32_t{EPOLLOUT} : 0);
  if ((events & ~armed_for_) != 0) hub().call_when_ready(id(), link_.fd(), armed_for_ = events);
  if (link_.has_segments() && !std::exchange(sweeps_soon_, true)) hub().call_within_second(id());
}

// Whoever led here holds a pointer to the line, so letting go of the others does not destroy it.
void Line::end() {
  if (std::exchange(has_ended_, true)) return;
  for (const auto& [request, ticket] : std::exchange(pending_, {})) finish(*ticket);
  changed_.notify_all();
  if (const auto inbox = inbox_.lock(); inbox && use_ != Use::kAsking) {
    if (is_read_by_inbox_) inbox->unwatch(link_.fd());
    if (use_ == Use::kTalking) inbox->deliver({shared_from_this()});
  }
  self_.reset();
}

}  // namespace covey::pool
