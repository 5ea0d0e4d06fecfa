#include "pool/registry.h"

#include <algorithm>

#include "base/format.h"
#include "system/os/system.h"

namespace covey::pool {
namespace {

constexpr const char* kLostMeanwhile = "it was lost while the pool's head was out of reach";

std::string text_at(const Json& note, const char* key) { return note.at(key).get<std::string>(); }

Json ended_note(const std::string& actor, const std::string& reason) {
  return {{"type", "ended"}, {"actor", actor}, {"reason", reason}, {"restarts", false}};
}

// With every key that is read later, so that a bad request is its sender's problem alone.
Json checked_request(const Json& note, const std::string& owner) {
  return {{"actor", text_at(note, "actor")},
          {"class", text_at(note, "class")},
          {"owner", owner},
          {"name", note.value("name", "")},
          {"gpus", note.value("gpus", size_t{0})},
          {"maxMemory", note.value("maxMemory", int64_t{0})},
          {"memoryInterval", note.value("memoryInterval", 0)},
          {"maxRestarts", note.value("maxRestarts", 0)},
          {"about", note.value("about", Json())}};
}

}  // namespace

std::string Registry::objection_to(const Json& hello) const {
  const auto& others = workers_.empty() ? clients_ : workers_;
  if (others.empty()) return {};
  const std::string ours = text_at(others.begin()->second, "python");
  const std::string theirs = text_at(hello, "python");
  if (ours == theirs) return {};
  return format(
      "it runs Python {}, and this {} has Python {}; pickled code does not carry over between "
      "them, so use one version for both",
      ours, hello.at("role") == "worker" ? "worker" : "program", theirs);
}

void Registry::join(const Json& hello) {
  const std::string id = text_at(hello, "id");
  Json member{{"id", id},
              {"host", text_at(hello, "host")},
              {"pid", hello.at("pid").get<int>()},
              {"python", text_at(hello, "python")},
              {"joined", format_instant(now())}};
  if (hello.at("role") == "worker") {
    leave(id, "joined again");
    slots_.add_worker(id, hello.at("cpus").get<int>(), hello.at("gpus").get<Strings>());
    workers_[id] = std::move(member);
    for (const Json& run : hello.at("runs")) adopt(id, run);
    dispatch();
  } else {
    member["script"] = hello.value("script", "");
    clients_[id] = std::move(member);
  }
}

void Registry::adopt(const std::string& worker, const Json& run) {
  const Json& order = run.at("order");
  const std::string name = text_at(order, "run");
  const std::string owner = text_at(order, "owner");
  const Json request = checked_request(order, owner);
  const std::string id = text_at(request, "actor");
  slots_.occupy(name, {id, owner, worker, order.at("devices").get<Strings>()});
  const auto known = actors_.find(id);
  const bool is_wanted =
      known == actors_.end() || known->second.run.empty() || known->second.run == name;
  if (!is_recovering_ || !is_wanted || run.at("stopping").get<bool>()) {
    outbox_.tell(worker, {{"type", "stop"}, {"run", name}});
    return;
  }
  slots_.withdraw(id);
  restored_.insert(id);
  Actor& actor = actors_[id];
  actor = {request, owner, name, {}, order.at("restarts").get<int>(), std::move(actor.watchers)};
  note_start(run.at("place"));
  for (const auto& [client, wanted] : std::exchange(early_watches_, {})) watch(client, wanted);
}

void Registry::leave(const std::string& member, const std::string& how) {
  if (clients_.erase(member) == 1) release_all_of(member);
  if (const auto worker = workers_.extract(member)) {
    const std::string reason = format("its worker on {} {}", text_at(worker.mapped(), "host"), how);
    for (const auto& [run, seat] : std::map(slots_.seats())) {
      if (seat.worker == member) note_exit(run, {reason, true});
    }
    slots_.remove_worker(member);
  }
  dispatch();
}

void Registry::hear(const Asker& from, const Json& note) {
  const std::string type = text_at(note, "type");
  if (type == "hold" || type == "drop") {
    const std::string thing = text_at(note, "id");
    const std::string token = text_at(note, "token");
    if (!may_know(thing)) return;
    // A reference in a reply is for anybody, and has to outlast the actor that replied.
    const std::string holder = note.value("for", "-").empty() ? "" : from.member;
    if (type == "hold") holdings_.hold(thing, token, {holder, note.value("for", "")});
    if (type == "drop" && holdings_.drop(thing, token)) release(thing);
  } else if (type == "create") {
    create(from, note);
  } else if (type == "watch") {
    watch(from.member, text_at(note, "actor"));
  } else if (type == "kill") {
    end_actor(text_at(note, "actor"), {text_at(note, "reason")});
    outbox_.answer(from, {});
  } else if (type == "why") {
    const size_t gpus = note.at("gpus");
    outbox_.answer(from, {{"reason", slots_.why_waiting(gpus)}, {"fits", slots_.could_seat(gpus)}});
  } else if (type == "find") {
    find(from, text_at(note, "name"));
  } else if (type == "fetch") {
    fetch(from, text_at(note, "id"));
  } else if (type == "started") {
    note_start(note);
  } else if (type == "exited") {
    note_exit(text_at(note, "run"), {text_at(note, "reason"), note.at("mayRestart").get<bool>()});
  } else if (type == "goodbye") {
    leavers_.push_back(from);
    release_all_of(from.member);
  } else {
    outbox_.refuse(from, "the pool's head does not know that request; it may be an older release");
  }
  dispatch();
}

void Registry::create(const Asker& from, const Json& note) {
  const Json request = checked_request(note, from.member);
  const std::string id = text_at(request, "actor");
  const std::string name = text_at(request, "name");
  if (!actors_.contains(id)) {
    if (!name.empty() && actor_named(name) != nullptr) {
      const std::string reason = format("the pool already has an actor named '{}'", name);
      outbox_.refuse(from, reason);
      outbox_.tell(from.member, ended_note(id, reason));
      return;
    }
    Actor fresh{request, from.member, note.value("run", ""), {}, note.value("restarts", 0)};
    const Actor& actor = actors_[id] = std::move(fresh);
    if (actor.run.empty()) enqueue(id, actor);
    if (!actor.run.empty() && is_recovering_) restored_.insert(id);
  }
  outbox_.answer(from, {});
  watch(from.member, id);
  const Actor& actor = actors_.at(id);
  if (!actor.run.empty() && !is_recovering_ && !slots_.seats().contains(actor.run)) {
    end_actor(id, {kLostMeanwhile});
  }
}

void Registry::enqueue(const std::string& id, const Actor& actor) {
  slots_.enqueue({id, actor.owner, actor.request.at("gpus").get<size_t>()});
}

void Registry::dispatch() {
  while (const std::optional<Slots::Seat> seat = slots_.next()) {
    Actor& actor = actors_.at(seat->actor);
    actor.run = random_hex(12);
    slots_.occupy(actor.run, *seat);
    Json order = actor.request;
    order.update({{"type", "start"},
                  {"run", actor.run},
                  {"devices", seat->gpus},
                  {"restarts", actor.restarts}});
    outbox_.tell(seat->worker, order);
  }
  // A client that leaves waits for its actors' last output.
  std::erase_if(leavers_, [&](const Asker& leaver) {
    const bool is_done = !slots_.has_seats(leaver.member);
    if (is_done) outbox_.answer(leaver, {});
    return is_done;
  });
}

void Registry::watch(const std::string& client, const std::string& id) {
  const auto found = actors_.find(id);
  if (found != actors_.end()) {
    found->second.watchers.insert(client);
    if (!found->second.place.is_null()) outbox_.tell(client, found->second.place);
  } else if (is_recovering_ && !ended_.contains(id)) {
    early_watches_.emplace_back(client, id);
  } else {
    outbox_.tell(client, ended_note(id, "it had ended already"));
  }
}

void Registry::find(const Asker& from, const std::string& name) {
  const Actor* actor = actor_named(name);
  if (actor != nullptr) {
    outbox_.answer(from, actor->request);
  } else {
    outbox_.refuse(from, format("the pool has no actor named '{}'", name));
  }
}

const Registry::Actor* Registry::actor_named(const std::string& name) const {
  for (const auto& [id, actor] : actors_) {
    if (!name.empty() && actor.request.at("name") == name) return &actor;
  }
  return nullptr;
}

void Registry::note_start(const Json& note) {
  const auto found = actors_.find(text_at(note, "actor"));
  if (found == actors_.end() || found->second.run != text_at(note, "run")) return;
  Actor& actor = found->second;
  actor.place = note;
  actor.place["restarts"] = actor.restarts;
  for (const std::string& watcher : actor.watchers) outbox_.tell(watcher, actor.place);
}

void Registry::note_exit(const std::string& run, const Ending& ending) {
  const auto seat = slots_.seats().find(run);
  if (seat == slots_.seats().end()) return;
  const std::string id = seat->second.actor;
  slots_.vacate(run);
  const auto found = actors_.find(id);
  if (found != actors_.end() && found->second.run == run) end_actor(id, ending);
}

void Registry::end_actor(const std::string& id, const Ending& ending) {
  const auto found = actors_.find(id);
  if (found == actors_.end()) return;
  Actor& actor = found->second;
  const int allowed = actor.request.at("maxRestarts").get<int>();
  const bool restarts = ending.may_restart && (allowed < 0 || actor.restarts < allowed);
  Json note = ended_note(id, ending.reason);
  note["restarts"] = restarts;
  for (const std::string& watcher : actor.watchers) outbox_.tell(watcher, note);
  if (const auto seat = slots_.seats().find(actor.run); seat != slots_.seats().end()) {
    outbox_.tell(seat->second.worker, {{"type", "stop"}, {"run", actor.run}});
  }
  if (restarts) {
    ++actor.restarts;
    actor.run.clear();
    actor.place = nullptr;
    enqueue(id, actor);
    return;
  }
  if (actor.run.empty()) slots_.withdraw(id);
  actors_.erase(found);
  forget(id);
  for (const std::string& thing : holdings_.drop_all_of(id)) release(thing);
}

void Registry::end_all_actors(const std::string& reason) {
  while (!actors_.empty()) end_actor(std::string(actors_.begin()->first), {reason});
}

void Registry::keep_blob(const Asker& from, const std::string& id, SharedMemory blob) {
  blobs_[id] = {from.member, std::move(blob)};
  if (from.request == 0 && is_recovering_) restored_.insert(id);
  outbox_.answer(from, {});
  for (const auto& [asker, wanted] : std::exchange(early_fetches_, {})) fetch(asker, wanted);
}

void Registry::fetch(const Asker& from, const std::string& id) {
  if (const auto found = blobs_.find(id); found != blobs_.end()) {
    ++blobs_sent_;
    outbox_.answer_with(from, found->second.memory);
  } else if (may_know(id)) {
    early_fetches_.emplace_back(from, id);
  } else {
    outbox_.refuse(from, "the value is gone, as is the program that put it");
  }
}

bool Registry::may_know(const std::string& thing) const {
  return actors_.contains(thing) || blobs_.contains(thing) ||
         (is_recovering_ && !ended_.contains(thing));
}

void Registry::forget(const std::string& thing) {
  holdings_.forget(thing);
  if (is_recovering_) ended_.insert(thing);
}

void Registry::release(const std::string& thing) {
  if (restored_.contains(thing)) return;
  end_actor(thing, {"its last handle was dropped"});
  drop_blob(thing);
}

void Registry::drop_blob(const std::string& id) {
  const auto blob = blobs_.extract(id);
  if (!blob) return;
  const Json note{{"type", "forget"}, {"id", id}};
  outbox_.tell(blob.mapped().owner, note);
  for (const auto& [worker, facts] : workers_) outbox_.tell(worker, note);
  forget(id);
}

void Registry::release_all_of(const std::string& client) {
  Strings owned;
  for (auto& [id, actor] : actors_) {
    actor.watchers.erase(client);
    if (actor.owner == client) owned.push_back(id);
  }
  for (const auto& [id, blob] : blobs_) {
    if (blob.owner == client) owned.push_back(id);
  }
  for (const std::string& id : owned) {
    end_actor(id, {"the program that made it has ended"});
    drop_blob(id);
  }
  for (const std::string& thing : holdings_.drop_all_of(client)) release(thing);
}

void Registry::end_recovery() {
  is_recovering_ = false;
  ended_.clear();
  for (const std::string& id : std::exchange(restored_, {})) {
    const auto actor = actors_.find(id);
    if (actor != actors_.end() && !clients_.contains(actor->second.owner)) {
      release_all_of(std::string(actor->second.owner));
    } else if (!holdings_.is_held(id)) {
      release(id);
    } else if (actor != actors_.end() && !actor->second.run.empty() &&
               !slots_.seats().contains(actor->second.run)) {
      end_actor(id, {kLostMeanwhile, true});
    }
  }
  for (const std::string& thing : holdings_.things()) {
    if (!may_know(thing)) holdings_.forget(thing);
  }
  for (const auto& [asker, id] : std::exchange(early_fetches_, {})) fetch(asker, id);
  for (const auto& [client, id] : std::exchange(early_watches_, {})) watch(client, id);
  dispatch();
}

}  // namespace covey::pool
