#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "core/lifecycle/lifecycle.h"
#include "runtime/protocol/channel.h"
#include "runtime/protocol/control_messages.h"

namespace covey {

// The commands that are connected to a supervisor. However slow they are, they never hold it up.
class Clients {
 public:
  using Handler = std::function<void(const ControlRequest&)>;

  // `listener` may be empty.
  Clients(EventLoop& loop, Fd listener, Handler handler);

  void add(Fd connection, Callback on_closed = {});

  void tell_logs_grew();
  void tell_unsaved(const Output& source, std::string_view bytes);
  void tell_phase(const Lifecycle& lifecycle);
  void tell_ended(const State& state);

 private:
  struct Client {
    std::unique_ptr<Channel> channel;
    bool follows = false;
    bool follows_phases = false;
  };

  void await_client();

  EventLoop& loop_;
  std::optional<FdWatch> listener_;
  Countdown accept_pause_;
  Handler handler_;
  std::list<Client> clients_;
};

}  // namespace covey
