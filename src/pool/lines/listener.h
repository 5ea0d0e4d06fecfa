#pragma once

// Lets an actor's callers in. What they send, once they have proved the key, goes to its inbox.

#include <deque>

#include "base/time.h"
#include "pool/lines/line.h"

namespace covey::pool {

class CallerListener final : public Served {
 public:
  CallerListener(Fd socket, Credentials credentials, Duration silence,
                 std::shared_ptr<Inbox> inbox);
  void start() const;

 private:
  struct Stranger {
    std::weak_ptr<Line> line;
    int seconds = 0;
  };

  void on_ready() override;
  void on_second() override;
  std::vector<int> descriptors() const override { return {socket_.get()}; }
  void forget_those_known();

  Fd socket_;
  Credentials credentials_;
  Duration silence_;
  std::shared_ptr<Inbox> inbox_;
  // Only the hub's thread uses these.
  std::deque<Stranger> strangers_;
  bool awaits_second_ = false;
};

}  // namespace covey::pool
