#include <gtest/gtest.h>

#include <algorithm>

#include "pool/registry.h"
#include "support/dice.h"

namespace covey::pool::registry_test {
namespace {

using testing::Dice;

std::string seat_next(Slots& slots) {
  const std::optional<Slots::Seat> seat = slots.next();
  if (seat) slots.occupy(seat->actor, *seat);
  return seat ? seat->actor : "";
}

TEST(PoolSlots, TheClientThatHoldsLeastGoesFirst) {
  Slots slots;
  for (const char* actor : {"a1", "a2", "a3", "b1", "b2", "c1"}) slots.enqueue({actor, {actor, 1}});
  slots.add_worker("w", 5, {});
  for (const char* actor : {"a1", "b1", "c1", "a2", "b2", ""}) EXPECT_EQ(seat_next(slots), actor);
  slots.vacate("c1");
  EXPECT_EQ(seat_next(slots), "a3");
}

TEST(PoolSlots, SmallRequestsForGpusDoNotStarveALargeOne) {
  Slots slots;
  slots.add_worker("w", 1, {"0", "1"});
  slots.enqueue({"first", "a", 1});
  slots.enqueue({"impossible", "a", 3});
  slots.enqueue({"large", "a", 2});
  slots.enqueue({"small", "a", 1});
  EXPECT_EQ(seat_next(slots), "first");
  EXPECT_EQ(seat_next(slots), "");
  slots.enqueue({"plain", "a", 0});
  EXPECT_EQ(seat_next(slots), "plain");
  slots.vacate("first");
  EXPECT_EQ(seat_next(slots), "large");
}

TEST(PoolHoldings, ADropMayOvertakeItsHold) {
  Holdings holdings;
  holdings.hold("thing", "sender", {"a"});
  holdings.hold("thing", "receiver", {"b"});
  EXPECT_FALSE(holdings.drop("thing", "pin"));
  holdings.hold("thing", "pin", {"a", "actor"});
  EXPECT_FALSE(holdings.drop("thing", "sender"));
  EXPECT_TRUE(holdings.drop("thing", "receiver"));
}

// Plays workers and clients, whose notes are delivered late and whose processes die at any time.
class World final : Outbox {
 public:
  explicit World(int seed) : dice_(seed) { registry_.end_recovery(); }

  void step() {
    const std::string client = "c" + std::to_string(dice_.between(0, 2));
    const std::string worker = "w" + std::to_string(dice_.between(0, 2));
    const int choice = dice_.between(0, 19);
    if (choice < 2) {
      come_or_go(choice == 0 ? client : worker);
    } else if (choice < 8 && members_.contains(client)) {
      create(client);
    } else if (choice < 11 && !owners_.empty()) {
      drop(pick(owners_));
    } else if (choice < 13 && !runs_.empty()) {
      exit(pick(runs_));
    } else if (!stops_.empty()) {
      exit(*stops_.begin());
    }
  }

  void wind_down() {
    while (!owners_.empty()) drop(owners_.begin()->first);
    while (!stops_.empty()) exit(*stops_.begin());
  }

  void check() const {
    const Json status = registry_.status();
    std::map<std::string, int> used;
    for (const auto& [run, worker] : runs_) ++used[worker];
    for (const Json& worker : status.at("workers")) {
      EXPECT_EQ(worker.at("cpus").at("used"), used[worker.at("id")]);
      EXPECT_LE(worker.at("cpus").at("used"), kCpus);
    }
    EXPECT_TRUE(status.at("queued") == 0 || status.at("cpus").at("free") == 0);
    // An actor is there unless its owner has let go, or has been told of its end.
    EXPECT_EQ(status.at("actors").size(), owners_.size());
  }

  bool has_runs() const { return !runs_.empty(); }

 private:
  static constexpr int kCpus = 2;
  using Table = std::map<std::string, std::string>;

  std::string pick(const Table& table) {
    return std::next(table.begin(), dice_.between(0, static_cast<int>(table.size()) - 1))->first;
  }

  void come_or_go(const std::string& member) {
    const auto is_its = [&](const auto& entry) { return entry.second == member; };
    if (members_.insert(member).second) {
      registry_.join({{"id", member},
                      {"role", member[0] == 'w' ? "worker" : "client"},
                      {"host", ""},
                      {"pid", 1},
                      {"python", "3"},
                      {"cpus", kCpus},
                      {"gpus", Strings()},
                      {"runs", Strings()}});
    } else if (dice_.between(0, 2) == 0) {
      members_.erase(member);
      std::erase_if(runs_, is_its);
      std::erase_if(owners_, is_its);
      registry_.leave(member, "went");
    }
  }

  void create(const std::string& client) {
    const std::string actor = std::to_string(++created_);
    owners_[actor] = client;
    registry_.hear({client}, {{"type", "create"},
                              {"actor", actor},
                              {"class", "C"},
                              {"maxRestarts", dice_.between(-1, 1)}});
    registry_.hear({client}, {{"type", "hold"}, {"id", actor}, {"token", "t"}});
  }

  void drop(std::string actor) {
    const std::string owner = owners_.extract(actor).mapped();
    registry_.hear({owner}, {{"type", "drop"}, {"id", actor}, {"token", "t"}});
  }

  void exit(std::string run) {
    stops_.erase(run);
    if (const auto ended = runs_.extract(run)) {
      registry_.hear({ended.mapped()},
                     {{"type", "exited"}, {"run", run}, {"reason", ""}, {"mayRestart", true}});
    }
  }

  void tell(const std::string& member, const Json& note) override {
    if (note.at("type") == "start") {
      EXPECT_TRUE(members_.contains(member)) << "an actor was started on a worker that has gone";
      runs_[note.at("run")] = member;
    }
    if (note.at("type") == "stop") stops_.insert(note.at("run"));
    if (note.at("type") == "ended" && note.at("restarts") == false) owners_.erase(note.at("actor"));
  }
  void answer(const Asker& /*asker*/, const Json& /*answer*/) override {}
  void answer_with(const Asker& /*asker*/, const SharedMemory& /*blob*/) override {}
  void refuse(const Asker& /*asker*/, const std::string& reason) override {
    ADD_FAILURE() << reason;
  }

  Dice dice_;
  Registry registry_{*this};
  std::set<std::string> members_;
  std::set<std::string> stops_;
  Table owners_;
  Table runs_;
  int created_ = 0;
};

TEST(PoolRegistry, SlotsAddUpAndNothingIsLeftWhateverHappens) {
  for (int seed = 0; seed < 10 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    World world(seed);
    for (int step = 0; step < 200 && !HasFailure(); ++step) {
      world.step();
      world.check();
    }
    world.wind_down();
    world.check();
    EXPECT_FALSE(world.has_runs());
  }
}

}  // namespace
}  // namespace covey::pool::registry_test
