#include "runtime/protocol/link_messages.h"

#include "base/json.h"
#include "base/overloaded.h"
#include "runtime/protocol/channel.h"

namespace covey {

COVEY_JSON_MEMBERS(Resume, generation, attempt, heard)
COVEY_JSON_MEMBERS(Confirm, heard)
COVEY_JSON_MEMBERS(Hello, attempt, obeyed, pid)

namespace {

using PlainOrder = std::variant<Resume, Ping, Confirm>;
using PlainReport = std::variant<Hello, Pong, NoAgent>;

template <typename Message, typename Plain>
std::optional<Message> decode_plain(const Json& header) {
  const auto plain = from_tagged_json<Plain>(header);
  if (!plain) return std::nullopt;
  return std::visit([](const auto& message) { return Message(message); }, *plain);
}

template <typename Sent, typename Heard, std::optional<Heard> (*kDecode)(const Json&)>
class SocketWire final : public Wire<Sent, Heard> {
 public:
  using Handler = typename Wire<Sent, Heard>::Handler;

  SocketWire(EventLoop& loop, Fd socket) : loop_(loop) {
    Shared* shared = shared_.get();
    const auto on_frame = [shared](const Json& header, std::string_view payload) {
      std::optional<Heard> message = shared->is_wanted ? kDecode(header) : std::nullopt;
      if (message) shared->on_message(*message, payload);
    };
    shared->channel.emplace(loop, std::move(socket), on_frame, [shared] {
      if (shared->is_wanted) shared->on_closed();
    });
  }
  SocketWire(const SocketWire&) = delete;
  SocketWire& operator=(const SocketWire&) = delete;

  // The channel may be in the middle of a read, so it goes a moment later.
  ~SocketWire() override {
    shared_->is_wanted = false;
    shared_->channel->shut_down();
    loop_.post([shared = std::move(shared_)] {});
  }

  void listen(Handler on_message, Callback on_closed) override {
    shared_->on_message = std::move(on_message);
    shared_->on_closed = std::move(on_closed);
  }

  void send(const Sent& message, std::string_view payload) override {
    shared_->channel->send(encode_link(message), payload);
  }

 private:
  struct Shared {
    std::optional<Channel> channel;
    Handler on_message;
    Callback on_closed;
    bool is_wanted = true;
  };

  EventLoop& loop_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace

Json encode_link(const LinkOrder& message) {
  return std::visit(Overloaded{[](const NumberedOrder& numbered) {
                                 Json json = encode(numbered.order);
                                 append(json, "n", numbered.number);
                                 append(json, "run", numbered.attempt);
                                 return json;
                               },
                               [](const auto& plain) { return tagged_json(PlainOrder(plain)); }},
                    message);
}

Json encode_link(const LinkReport& message) {
  return std::visit(Overloaded{[](const NumberedReport& numbered) {
                                 Json json = encode(numbered.report);
                                 append(json, "n", numbered.number);
                                 append(json, "run", numbered.attempt);
                                 append(json, "offset", numbered.offset);
                                 return json;
                               },
                               [](const auto& plain) { return tagged_json(PlainReport(plain)); }},
                    message);
}

std::optional<LinkOrder> decode_link_order(const Json& header) {
  if (!header.contains("n")) return decode_plain<LinkOrder, PlainOrder>(header);
  std::optional<AgentOrder> order = decode_order(header);
  if (!order) return std::nullopt;
  return NumberedOrder{header.at("n"), header.at("run"), std::move(*order)};
}

std::optional<LinkReport> decode_link_report(const Json& header) {
  if (!header.contains("n")) return decode_plain<LinkReport, PlainReport>(header);
  std::optional<AgentReport> report = decode_report(header);
  if (!report) return std::nullopt;
  return NumberedReport{header.at("n"), header.at("run"), header.at("offset"), std::move(*report)};
}

std::unique_ptr<WireToAgent> wire_to_agent(EventLoop& loop, Fd socket) {
  return std::make_unique<SocketWire<LinkOrder, LinkReport, decode_link_report>>(loop,
                                                                                 std::move(socket));
}

std::unique_ptr<WireToSupervisor> wire_to_supervisor(EventLoop& loop, Fd socket) {
  return std::make_unique<SocketWire<LinkReport, LinkOrder, decode_link_order>>(loop,
                                                                                std::move(socket));
}

}  // namespace covey
