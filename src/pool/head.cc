#include "pool/head.h"

#include <list>

#include "base/error.h"
#include "base/format.h"
#include "pool/actor_logs.h"
#include "pool/peer.h"
#include "pool/registry.h"
#include "pool/transport/dial.h"
#include "system/http/tcp.h"
#include "system/os/system.h"

namespace covey::pool {
namespace {

// For a client that is this far behind, output goes to the logs alone.
constexpr size_t kLargestOutputBacklog = size_t{32} << 20U;
// Beyond this, the oldest connection that has not proved the key makes room for the newest.
constexpr size_t kMostStrangers = 512;

// Joins the Registry to its members' connections. It stores nothing, so a member that is cut off
// tells the next head all that it knows.
class ListeningHead final : public Head, Outbox {
 public:
  ListeningHead(EventLoop& loop, const PoolSettings& settings, Callback on_stopped)
      : loop_(loop),
        settings_(settings),
        on_stopped_(std::move(on_stopped)),
        logs_(pools_directory() + "/logs"),
        timer_(loop) {
    if (settings.is_private()) {
      listen(listen_locally(settings.address.substr(1)), settings.address.substr(1));
    } else {
      HostPort address = parse_host_port(settings.address).value();
      for (Fd& listener : listen_tcp(address)) {
        const std::string name = local_name_of(listener);
        if (own_host_.empty()) own_host_ = own_host_of(listener.get());
        listen(listen_locally(name), name);
        listen(std::move(listener), kHeadName);
      }
      settings_.address = address.text();
    }
    tick();
  }

  const std::string& address() const override { return settings_.address; }

 private:
  struct Listener {
    FdWatch watch;
    Credentials credentials;
    bool is_resting = false;
  };
  struct Connection {
    std::optional<Peer> peer;
    std::string member;  // Empty until its hello.
    std::string role;
    int age = 0;  // In ticks.
    bool misses_output = false;
  };

  void listen(Fd socket, const std::string& name) {
    await_caller(*listeners_.emplace_back(
        new Listener{FdWatch(loop_, std::move(socket)), {settings_.key, name}}));
  }

  void await_caller(Listener& listener) {
    listener.watch.when_readable([this, &listener] {
      auto stream = accept_stream(listener.watch.fd(), listener.credentials, settings_.silence);
      // With no descriptors left the listener stays readable, so it rests until the next tick.
      listener.is_resting = stream ? !admit(std::move(stream)) : errno == EMFILE || errno == ENFILE;
      if (!listener.is_resting) await_caller(listener);
    });
  }

  bool admit(std::unique_ptr<Stream> stream) {
    const auto is_stranger = [](const Connection& other) {
      return !other.peer->link().is_open() && !other.peer->link().failure();
    };
    if (connections_.size() - members_.size() > kMostStrangers) {
      const auto oldest = std::ranges::find_if(connections_, is_stranger);
      if (oldest != connections_.end()) oldest->peer->close({"it made room"});
    }
    const auto added = connections_.emplace(connections_.end());
    try {
      added->peer.emplace(
          loop_, std::move(stream),
          [this, added](const Message& message) { take(*added, message); },
          [this, added](const Broken& /*why*/) {
            dismiss(*added, "left the pool");
            connections_.erase(added);
          });
    } catch (const Error&) {
      connections_.erase(added);
      return false;
    }
    return true;
  }

  void take(Connection& from, const Message& message) {
    const Asker asker{from.member, message.id};
    if (message.kind == Kind::kBlob && !from.member.empty()) {
      registry_.keep_blob(asker, std::string(message.text()), message.memory);
      return;
    }
    const Json note = note_in(message);
    const Json& type = note.at("type");
    if (type == "hello" && from.role.empty()) {
      welcome(from, message.id, note);
    } else if (type == "output") {
      pass_on_output(note, message.text(1));
    } else if (type == "status") {
      from.peer->send(Kind::kReply, message.id, status());
    } else if (type == "logs") {
      send_log(*from.peer, message.id, note);
    } else if (type == "stop") {
      stop();
    } else if (type != "ping" && !from.member.empty()) {
      registry_.hear(asker, note);
    }
  }

  std::string objection_to(const Json& hello) const {
    if (is_stopping_) return "it is stopping";
    if (hello.at("role") == "worker") {
      if (settings_.needs_gpus && hello.at("gpus").empty())
        return "it was started with --gpu_cluster, so name this machine's GPUs, like --gpu 0,1";
      if (settings_.needs_cpus && hello.at("cpus") == 0)
        return "it was started with --cpu_num, for CPUs only; one started with --cpus takes GPUs "
               "too";
    }
    return registry_.objection_to(hello);
  }

  void welcome(Connection& from, uint64_t request, const Json& hello) {
    const std::string member = hello.at("id");
    const std::string objection = objection_to(hello);
    if (!objection.empty() || member.empty()) {
      from.peer->refuse(request, objection);
      return;
    }
    from.role = hello.at("role");
    // The member has noticed a broken connection before this end did.
    if (const auto earlier = members_.extract(member)) {
      earlier.mapped()->member.clear();
      earlier.mapped()->peer->close({"it was replaced"});
    }
    from.member = member;
    members_[member] = &from;
    from.peer->send(Kind::kReply, request, {{"silence", settings_.silence}, {"host", own_host_}});
    registry_.join(hello);
  }

  void dismiss(Connection& connection, const std::string& how) {
    const std::string member = std::exchange(connection.member, {});
    if (members_.erase(member) == 1) registry_.leave(member, how);
    if (is_stopping_) stop();
  }

  void pass_on_output(const Json& note, std::string_view text) {
    logs_.append(note.at("actor"), text);
    const auto owner = members_.find(note.at("owner"));
    if (owner == members_.end()) return;
    Connection& client = *owner->second;
    const bool is_behind = client.peer->link().backlog() > kLargestOutputBacklog;
    if (!is_behind) client.peer->tell(note, text);
    if (is_behind && !client.misses_output) client.peer->tell({{"type", "behind"}});
    client.misses_output = is_behind;
  }

  Json status() const {
    Json facts{{"address", settings_.address}, {"host", host_name()}, {"pid", getpid()}};
    facts.update(registry_.status());
    return facts;
  }

  void send_log(Peer& peer, uint64_t request, const Json& note) const {
    std::string actor = note.at("actor");
    bool is_alive = false;
    const Json facts = registry_.status();
    for (const Json& other : facts.at("actors")) {
      if (is_alive || (other.at("id") != actor && other.at("name") != actor)) continue;
      actor = other.at("id");
      is_alive = true;
    }
    const std::optional<std::string> text = logs_.read(actor, note.at("lines"));
    if (text || is_alive) {
      peer.send(Kind::kReply, request, {{"actor", actor}}, text.value_or(""));
    } else {
      peer.refuse(request, "the pool has no such actor, and no log of one");
    }
  }

  void stop() {
    if (!std::exchange(is_stopping_, true)) {
      for (const auto& [member, connection] : members_)
        connection->peer->tell({{"type", "stopping"}});
      registry_.end_all_actors("the pool was stopped");
    }
    const auto is_worker = [](const auto& member) { return member.second->role == "worker"; };
    if (std::ranges::none_of(members_, is_worker)) on_stopped_();
  }

  void tick() {
    timer_.set(settings_.silence / kTicksOfSilence, [this] { tick(); });
    if (++ticks_ == kTicksOfSilence + 1) registry_.end_recovery();
    for (const auto& listener : listeners_) {
      if (std::exchange(listener->is_resting, false)) await_caller(*listener);
    }
    for (Connection& connection : connections_) {
      Peer& peer = *connection.peer;
      const bool is_silent = peer.tick() >= kTicksOfSilence;
      const bool is_overdue =
          ++connection.age * settings_.silence >= kTicksOfSilence * kDefaultSilence;
      if (!peer.link().is_open() && is_overdue) peer.close({"it did not prove the key"});
      // A client may be at a breakpoint, so only the kernel judges whether its machine is there.
      if (connection.role != "worker") continue;
      peer.tell({{"type", "ping"}});
      if (!is_silent) continue;
      peer.close({"it was silent"});
      dismiss(connection, "was silent for " + format_duration(settings_.silence));
    }
  }

  Peer* peer_of(const std::string& member) {
    const auto found = members_.find(member);
    return found == members_.end() ? nullptr : &*found->second->peer;
  }
  Peer* peer_of(const Asker& asker) { return asker.request == 0 ? nullptr : peer_of(asker.member); }

  void tell(const std::string& member, const Json& note) override {
    if (Peer* peer = peer_of(member)) peer->tell(note);
  }
  void answer(const Asker& asker, const Json& answer) override {
    if (Peer* peer = peer_of(asker)) peer->send(Kind::kReply, asker.request, answer);
  }
  void answer_with(const Asker& asker, const SharedMemory& blob) override {
    if (Peer* peer = peer_of(asker)) peer->send_blob(asker.request, blob);
  }
  void refuse(const Asker& asker, const std::string& reason) override {
    if (Peer* peer = peer_of(asker)) peer->refuse(asker.request, reason);
  }

  EventLoop& loop_;
  PoolSettings settings_;
  Callback on_stopped_;
  std::string own_host_;
  ActorLogs logs_;
  Registry registry_{*this};
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::list<Connection> connections_;
  std::map<std::string, Connection*> members_;
  Countdown timer_;
  int64_t ticks_ = 0;
  bool is_stopping_ = false;
};

}  // namespace

std::unique_ptr<Head> start_head(EventLoop& loop, const PoolSettings& settings,
                                 Callback on_stopped) {
  return std::make_unique<ListeningHead>(loop, settings, std::move(on_stopped));
}

}  // namespace covey::pool
