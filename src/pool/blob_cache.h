#pragma once

// A worker's copies of blobs, so that each crosses the network once however many actors want it.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pool/transport/link.h"

namespace covey::pool {

class BlobCache {
 public:
  // Gets the head's answer: the blob, or why there is none.
  using Waiter = std::function<void(const Message& answer)>;
  using AskHead = std::function<void(uint64_t request, const std::string& id)>;

  BlobCache(uint64_t first_request, AskHead ask_head)
      : next_request_(first_request), ask_head_(std::move(ask_head)) {}

  void fetch(const std::string& id, Waiter waiter);
  void take_answer(const Message& answer);
  void forget(const std::string& id) { kept_.erase(id); }

  // After a break, in which questions and notices may have been lost.
  void start_over();

 private:
  struct Wanted {
    uint64_t request = 0;
    std::vector<Waiter> waiters;
  };

  uint64_t next_request_;
  AskHead ask_head_;
  std::map<std::string, Message> kept_;
  std::map<std::string, Wanted> wanted_;
};

}  // namespace covey::pool
