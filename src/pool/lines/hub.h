#pragma once

// The thread that serves a Python process's connections while its own threads are busy: it shakes
// hands, writes what had to wait, and reads what nobody is waiting for. It never calls Python.

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "system/os/fd.h"

namespace covey::pool {

class Hub;

// Made with make_served(). In a fork its descriptors are closed, and it must no longer be used.
class Served {
 public:
  virtual ~Served() = default;
  bool is_inherited() const;

 protected:
  Hub& hub() const { return *hub_; }
  uint64_t id() const { return id_; }

 private:
  friend Hub;

  virtual void on_ready() {}
  virtual void on_soon() {}
  virtual void on_second() {}
  virtual std::vector<int> descriptors() const = 0;

  Hub* hub_ = nullptr;
  uint64_t id_ = 0;
};

class Hub {
 public:
  // Starts the thread at the first call in each process. Throws Error.
  static Hub& get();

  void enrol(const std::shared_ptr<Served>& served);
  static void dispose_of(Served* served);

  // Each of these leads to one call.
  void call_when_ready(uint64_t id, int fd, uint32_t events) const;
  void call_soon(uint64_t id);
  void call_within_second(uint64_t id);

 private:
  struct Alarm {
    Fd timer;
    std::vector<uint64_t> waiting;
  };
  struct Entry {
    Served* served;
    std::weak_ptr<Served> owner;
  };

  Hub();
  [[noreturn]] void run();
  void set(Alarm& alarm, uint64_t id, int64_t nanoseconds);
  void ring(Alarm& alarm, void (Served::*method)());
  void call(uint64_t id, void (Served::*method)());
  static void abandon_in_fork();

  Fd epoll_;
  Alarm soon_;
  Alarm second_;
  uint64_t next_id_;
  std::unordered_map<uint64_t, Entry> entries_;
};

template <class T, class... Arguments>
std::shared_ptr<T> make_served(Arguments&&... arguments) {
  Hub& hub = Hub::get();
  std::shared_ptr<T> served(new T(std::forward<Arguments>(arguments)...), Hub::dispose_of);
  hub.enrol(served);
  return served;
}

// These two throw Error.
Fd make_epoll();
void add_to_epoll(int epoll, int fd, uint64_t id);

}  // namespace covey::pool
