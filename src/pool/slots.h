#pragma once

// Who has which of a pool's CPUs and GPUs, and who gets the next. An actor takes one CPU, or else
// its GPUs.

#include <list>
#include <map>
#include <optional>
#include <string>

#include "base/text.h"

namespace covey::pool {

class Slots {
 public:
  struct Machine {
    int cpus = 0;
    Strings gpus;
    int used_cpus = 0;
    Strings free_gpus;
  };
  struct Need {
    std::string actor;
    std::string client;
    size_t gpus = 0;
  };
  struct Seat {
    std::string actor;
    std::string client;
    std::string worker;
    Strings gpus;
  };

  void add_worker(const std::string& worker, int cpus, const Strings& gpus);
  // Its runs are to be vacated first.
  void remove_worker(const std::string& worker) { machines_.erase(worker); }

  // A run is one process of an actor.
  void occupy(const std::string& run, const Seat& seat);
  void vacate(const std::string& run);

  void enqueue(Need need) { queue_.push_back(std::move(need)); }
  void withdraw(const std::string& actor);

  // Takes a request off the queue: the oldest of the client that holds the least. Nothing passes a
  // request for GPUs unless no worker is large enough for it.
  std::optional<Seat> next();
  // On an empty pool.
  bool could_seat(size_t gpus) const;
  std::string why_waiting(size_t gpus) const;

  const std::map<std::string, Machine>& machines() const { return machines_; }
  const std::map<std::string, Seat>& seats() const { return seats_; }
  bool has_seats(const std::string& client) const { return held_.contains(client); }

 private:
  struct Held {
    size_t cpus = 0;
    size_t gpus = 0;
  };

  std::optional<Seat> next_of(bool wants_gpus);
  std::optional<Seat> find_room(const Need& need) const;
  size_t most_gpus() const;

  std::map<std::string, Machine> machines_;
  std::map<std::string, Seat> seats_;
  std::map<std::string, Held> held_;
  std::list<Need> queue_;
};

}  // namespace covey::pool
