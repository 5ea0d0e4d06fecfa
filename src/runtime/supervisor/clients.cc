#include "runtime/supervisor/clients.h"

#include "base/json.h"
#include "system/os/socket.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostUnsavedBacklog = size_t{4} << 20U;

}  // namespace

Clients::Clients(EventLoop& loop, Fd listener, Handler handler)
    : loop_(loop), accept_pause_(loop), handler_(std::move(handler)) {
  if (!listener) return;
  become_peer(listener);
  listener_.emplace(loop, std::move(listener));
  await_client();
}

void Clients::await_client() {
  if (!listener_) return;
  listener_->when_readable([this, socket = listener_->fd()] {
    if (Fd connection = accept_own_user(socket)) {
      add(std::move(connection));
      await_client();
    } else {
      accept_pause_.set(10ms, [this] { await_client(); });  // Perhaps out of descriptors.
    }
  });
}

void Clients::add(Fd connection, Callback on_closed) {
  const auto client = clients_.emplace(clients_.end());
  const auto on_frame = [this, client](const Json& header, std::string_view) {
    const auto request = decode_request(header);
    if (!request) return;
    if (std::holds_alternative<FollowLogs>(*request)) {
      client->follows = true;
      client->channel->send(encode_notice(LogsGrew{}));
    }
    if (std::holds_alternative<FollowPhases>(*request)) client->follows_phases = true;
    handler_(*request);
  };
  client->channel = std::make_unique<Channel>(loop_, std::move(connection), on_frame,
                                              [this, client, on_closed = std::move(on_closed)] {
                                                clients_.erase(client);
                                                if (on_closed) on_closed();
                                              });
}

void Clients::tell_logs_grew() {
  static const Json notice = encode_notice(LogsGrew{});
  for (const Client& client : clients_) {
    // One that is behind will look at the logs again anyway.
    if (client.follows && client.channel->backlog() == 0) client.channel->send(notice);
  }
}

void Clients::tell_unsaved(const Output& source, std::string_view bytes) {
  for (const Client& client : clients_) {
    if (client.follows && client.channel->backlog() < kMostUnsavedBacklog) {
      client.channel->send(encode_notice(source), bytes);
    }
  }
}

void Clients::tell_phase(const Lifecycle& lifecycle) {
  const State& state = lifecycle.state();
  // An end is told by tell_ended(), once it is on the disk.
  if (is_final(state.phase)) return;
  PhaseChanged change{std::string(name_of(state.phase)), state.attempt};
  if (const std::optional<ElasticRole>& elastic = lifecycle.charter().elastic) {
    change.size = lifecycle.charter().roles.at(elastic->role).replicas;
    change.wanted = wanted_size(*elastic, state);
    change.room = state.room.value_or(elastic->max);
  }
  for (const Client& client : clients_) {
    if (!client.follows_phases || client.channel->backlog() >= kMostUnsavedBacklog) continue;
    client.channel->send(encode_notice(change));
  }
}

void Clients::tell_ended(const State& state) {
  const Json notice = encode_notice(JobEnded{state});
  for (const Client& client : clients_) client.channel->send(notice);
  // One that misses it reads the journal.
  for (const Client& client : clients_) client.channel->finish(1s);
}

}  // namespace covey
