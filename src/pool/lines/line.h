#pragma once

// A link that any number of threads use at once. A thread that waits for an answer reads the socket
// itself, so a call costs no switch between threads. The hub reads when nobody else does.

#include <atomic>
#include <condition_variable>

#include "base/time.h"
#include "pool/lines/inbox.h"

namespace covey::pool {

// For the answer to one message.
class Ticket {
 public:
  explicit Ticket(std::shared_ptr<Line> line) : line_(std::move(line)) {}
  // An actor's failure that nobody has looked at goes to the line's inbox.
  ~Ticket();

  const std::shared_ptr<Line>& line() const { return line_; }
  bool is_done() const { return is_done_; }
  // Once it is done. Absent if the line closed first.
  const std::optional<Message>& answer();

 private:
  friend Line;

  std::shared_ptr<Line> line_;
  std::atomic<bool> is_done_ = false;
  bool is_seen_ = false;
  std::optional<Message> answer_;
  std::vector<std::pair<std::weak_ptr<Inbox>, uint64_t>> listeners_;
};

class Line final : public Served, public std::enable_shared_from_this<Line> {
 public:
  enum class Use : uint8_t {
    kAsking,    // Only answers come.
    kTalking,   // The inbox gets the other messages, and hears when the line closes.
    kAnswering  // The inbox gets the messages, and the line lives until it closes.
  };
  Line(const std::shared_ptr<Inbox>& inbox, Use use) : inbox_(inbox), use_(use) {}

  // What is sent before this waits.
  void attach(std::unique_ptr<Stream> stream);
  void close(Broken why);
  // Changes how long a TCP connection may be silent.
  void break_after(Duration silence);
  std::optional<Broken> failure();
  bool is_open();
  bool is_busy();

  // `parts` are copied, unless there is a `blob`, which is sent in their place.
  struct Content {
    Parts parts;
    SharedMemory blob;
  };
  // These two throw Error if there is no room. `ask` is null if the peer is known to be gone,
  // and has not been asked.
  void send(Kind kind, uint64_t id, const Content& content);
  std::shared_ptr<Ticket> ask(Kind kind, const Content& content, bool will_wait);

  // May return early, as it does for a signal.
  void wait(const Ticket& ticket, int milliseconds);
  void notify(Ticket& ticket, const std::shared_ptr<Inbox>& inbox, uint64_t token);
  // Until all that was sent has left this process.
  void drain(int milliseconds);

 private:
  friend Ticket;

  void on_ready() override;
  void on_soon() override;
  void on_second() override;
  std::vector<int> descriptors() const override { return {link_.fd()}; }

  void queue(Kind kind, uint64_t id, const Content& content);
  void hand_out();
  void read_to_end();
  static void finish(Ticket& ticket);
  void settle(bool will_wait = false);
  void end();

  const std::weak_ptr<Inbox> inbox_;
  const Use use_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Link link_;
  std::shared_ptr<Line> self_;
  std::unordered_map<uint64_t, std::shared_ptr<Ticket>> pending_;
  std::vector<Message> arrived_;
  uint64_t next_request_ = 1;
  uint32_t armed_for_ = 0;
  Spinner spinner_;  // For the thread that reads.
  bool has_reader_ = false;
  bool is_read_by_inbox_ = false;
  bool flushes_soon_ = false;
  bool sweeps_soon_ = false;
  bool has_ended_ = false;
};

}  // namespace covey::pool
