#pragma once

// What a head knows and decides, with no I/O. None of it is stored: workers know their runs,
// clients know their actors, blobs and references, and both say so again to a new head. Until they
// have had time to, the head is recovering, and gives up on nothing that it has only heard of.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "pool/holdings.h"
#include "pool/slots.h"
#include "pool/transport/memory.h"

namespace covey::pool {

// Somebody who waits for an answer. Request 0 wants none.
struct Asker {
  std::string member;
  uint64_t request = 0;
};

class Outbox {
 public:
  virtual ~Outbox() = default;
  // What is for a member that has gone is dropped.
  virtual void tell(const std::string& member, const Json& note) = 0;
  virtual void answer(const Asker& asker, const Json& answer) = 0;
  virtual void answer_with(const Asker& asker, const SharedMemory& blob) = 0;
  virtual void refuse(const Asker& asker, const std::string& reason) = 0;
};

// Members are workers and clients, known by the "id" in their hello. A note that lacks what it
// needs throws Json::exception.
class Registry {
 public:
  explicit Registry(Outbox& outbox) : outbox_(outbox) {}

  // Why the member cannot join. Empty if it can.
  std::string objection_to(const Json& hello) const;
  void join(const Json& hello);
  void leave(const std::string& member, const std::string& how);

  void hear(const Asker& from, const Json& note);
  void keep_blob(const Asker& from, const std::string& id, SharedMemory blob);
  void end_recovery();
  void end_all_actors(const std::string& reason);

  Json status() const;

 private:
  struct Actor {
    Json request;
    std::string owner;
    std::string run;  // Empty while it waits for a slot.
    Json place;       // Null until a worker has said where it listens.
    int restarts = 0;
    std::set<std::string> watchers;
  };
  struct Blob {
    std::string owner;
    SharedMemory memory;
  };
  struct Ending {
    std::string reason;
    bool may_restart = false;
  };

  void adopt(const std::string& worker, const Json& run);
  void create(const Asker& from, const Json& note);
  void watch(const std::string& client, const std::string& id);
  void find(const Asker& from, const std::string& name);
  void fetch(const Asker& from, const std::string& id);
  void note_start(const Json& note);
  void note_exit(const std::string& run, const Ending& ending);

  void enqueue(const std::string& id, const Actor& actor);
  void dispatch();
  void end_actor(const std::string& id, const Ending& ending);
  void release(const std::string& thing);
  void drop_blob(const std::string& id);
  void forget(const std::string& thing);
  void release_all_of(const std::string& client);
  bool may_know(const std::string& thing) const;
  const Actor* actor_named(const std::string& name) const;

  Outbox& outbox_;
  std::map<std::string, Json> workers_;
  std::map<std::string, Json> clients_;
  std::map<std::string, Actor> actors_;
  std::map<std::string, Blob> blobs_;
  Slots slots_;
  Holdings holdings_;
  std::vector<Asker> leavers_;
  int64_t blobs_sent_ = 0;

  bool is_recovering_ = true;
  std::set<std::string> restored_;
  std::set<std::string> ended_;
  std::vector<std::pair<Asker, std::string>> early_fetches_;
  std::vector<std::pair<std::string, std::string>> early_watches_;
};

}  // namespace covey::pool
