#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <bit>
#include <thread>

#include "packets.h"
#include "pool/lines/line.h"
#include "support/dice.h"
#include "system/os/socket.h"

namespace covey::pool::transport_test {
namespace {

using testing::Dice;
using Texts = std::vector<std::string>;

std::string bytes_of_packet(PacketHeader header, const std::vector<std::string_view>& parts) {
  std::string body(header.size = body_size(parts), '\0');
  write_body(parts, body.data());
  const auto bytes = std::bit_cast<std::array<char, sizeof header>>(header);
  return std::string(bytes.begin(), bytes.end()) + body;
}

Texts texts_of(const Message& message) {
  Texts texts;
  for (size_t part = 0; part < message.parts.size(); ++part) texts.emplace_back(message.text(part));
  return texts;
}

TEST(Packets, APartThatSeveralThreadsCopyArrivesWhole) {
  std::string large((size_t{32} << 20U) + 7, '\0');
  for (size_t index = 0; index < large.size(); ++index)
    large[index] = static_cast<char>(1 + index % 251);
  const std::vector<std::string_view> parts{"first", large, "last"};
  std::string body(body_size(parts), '\0');
  write_body(parts, body.data());
  EXPECT_TRUE(texts_of({.parts = split_body(body).value()}) == Texts(parts.begin(), parts.end()));
}

TEST(Packets, DamagedStreamsAreReadWithoutHarm) {
  const std::string whole = bytes_of_packet({.id = 1}, {"one"}) +
                            bytes_of_packet({.kind = Kind::kReply}, {"", "two", "three"});
  ASSERT_EQ(testing::exercise_packets(whole), 2U);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_LT(testing::exercise_packets(whole.substr(0, size)), 2U);
    for (const char byte : {'\x00', '\x01', '\x40', '\xff'}) {
      std::string damaged = whole;
      damaged[size] = byte;
      EXPECT_LE(testing::exercise_packets(damaged), 2U);
    }
  }
}

enum class Wire : uint8_t { kLocal, kTls };

// Two links over a socket pair, each with a key of its own.
struct Ends {
  Ends() = default;
  Ends(Wire wire, const Credentials& dialling, const Credentials& listening) {
    auto [one, other] = make_socket_pair();
    const auto stream = [&](Fd fd, const Credentials& credentials, Side side) {
      return wire == Wire::kLocal ? local_stream(std::move(fd), credentials, side)
                                  : tls_stream(std::move(fd), credentials, side);
    };
    near.attach(stream(std::move(one), dialling, Side::kDialling));
    far.attach(stream(std::move(other), listening, Side::kListening));
  }
  explicit Ends(Wire wire) : Ends(wire, {"key", "name"}, {"key", "name"}) {}

  std::vector<Message> exchange() {
    std::vector<Message> arrived;
    std::vector<Message> returned;
    for (int quiet = 0; quiet < 8; ++quiet) {
      near.flush();
      far.flush();
      if (far.receive(arrived)) quiet = 0;
      near.receive(returned);
    }
    return arrived;
  }

  Link near;
  Link far;
};

TEST(Links, CarryAnyMessagesInOrderWhileEarlierOnesAreKept) {
  for (const Wire wire : {Wire::kLocal, Wire::kTls}) {
    Dice dice(static_cast<int>(wire));
    Ends ends(wire);
    std::vector<Texts> sent;
    std::vector<Message> kept;
    for (uint64_t id = 0; id < 120; ++id) {
      Texts& texts = sent.emplace_back();
      for (int parts = dice.between(1, 3); parts > 0; --parts) {
        const int largest = dice.between(0, 1) == 0 ? 100 : 200'000;
        texts.emplace_back(static_cast<size_t>(dice.between(0, largest)),
                           static_cast<char>(dice.between(1, 127)));
      }
      const std::vector<std::string_view> parts(texts.begin(), texts.end());
      id % 10 == 0 ? ends.near.send_blob(Kind::kBlob, id, make_blob(parts))
                   : ends.near.send(Kind::kCall, id, parts);
      if (id % 7 == 0) ends.near.sweep();
      if (id % 3 != 2) continue;
      for (Message& message : ends.exchange()) {
        ASSERT_EQ(texts_of(message), sent.at(message.id));
        if (message.id % 2 == 0) kept.push_back(std::move(message));
      }
    }
    ends.near.close({"done"});
    ASSERT_EQ(kept.size(), sent.size() / 2);
    for (size_t at = 0; at < kept.size(); ++at) EXPECT_EQ(texts_of(kept[at]), sent[2 * at]);
  }
}

TEST(Links, AnotherKeyOrNameGetsNothingThrough) {
  for (const Wire wire : {Wire::kLocal, Wire::kTls}) {
    for (const Credentials& other : {Credentials{"KEY", "name"}, Credentials{"key", "NAME"}}) {
      Ends ends(wire, other, {"key", "name"});
      ends.near.send(Kind::kCall, 1, std::array<std::string_view, 1>{"secret"});
      EXPECT_TRUE(ends.exchange().empty());
      ASSERT_TRUE(ends.near.failure() && ends.far.failure());
      EXPECT_EQ(ends.near.failure()->reason, wrong_key().reason);
    }
  }
}

TEST(Links, AHandshakeOnAUnixSocketCannotBeRelayedToAPort) {
  auto [one, other] = make_socket_pair();
  Ends ends;
  ends.near.attach(local_stream(std::move(one), {"key", "name"}, Side::kDialling));
  ends.far.attach(tls_stream(std::move(other), {"key", "name"}, Side::kListening));
  ends.exchange();
  ASSERT_TRUE(ends.near.failure());
  EXPECT_EQ(ends.near.failure()->reason, wrong_key().reason);
}

TEST(Links, NonsenseFromAMemberClosesTheLinkAfterWhatCameBefore) {
  const std::string good = bytes_of_packet({}, {"good"});
  std::string oversized = good;
  oversized[23] = '\x7f';
  for (const std::string& bad :
       {std::string(24, 'x'), oversized, bytes_of_packet({.carriage = Carriage::kFile}, {""}),
        bytes_of_packet({.carriage = Carriage::kSegment, .slot = 3}, {""}),
        bytes_of_packet({.carriage = Carriage::kSegment, .slot = 999}, {""})}) {
    auto [ours, theirs] = make_socket_pair();
    Link link;
    link.attach(inherited_stream(std::move(ours)));
    link.flush();
    ASSERT_TRUE(write_all(theirs.get(), good + bad));
    std::vector<Message> messages;
    link.receive(messages);
    EXPECT_EQ(messages.size(), 1U);
    EXPECT_TRUE(link.failure());
  }
}

TEST(Lines, ThreadsEachGetTheirOwnAnswers) {
  auto [one, other] = make_socket_pair();
  const auto inbox = make_served<Inbox>();
  const auto line = make_served<Line>(inbox, Line::Use::kAsking);
  line->attach(local_stream(std::move(one), {"key"}, Side::kDialling));
  make_served<Line>(inbox, Line::Use::kAnswering)
      ->attach(local_stream(std::move(other), {"key"}, Side::kListening));
  const std::jthread echo([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const std::optional<Delivery> taken = inbox->take(10);
      if (!taken) continue;
      taken->line->send(Kind::kReply, taken->message->id, {std::array{taken->message->text()}});
    }
  });
  const auto converse = [&](int seed) {
    Dice dice(seed);
    for (int round = 0; round < 40; ++round) {
      std::vector<std::pair<std::string, std::shared_ptr<Ticket>>> asked;
      for (int count = dice.between(1, 20); count > 0; --count) {
        const std::string text(static_cast<size_t>(dice.between(0, count == 3 ? 300'000 : 50)),
                               static_cast<char>(seed));
        asked.emplace_back(
            text, line->ask(Kind::kCall, {std::array{std::string_view(text)}}, count == 1));
      }
      for (const auto& [text, ticket] : asked) {
        while (!ticket->is_done()) line->wait(*ticket, 60'000);
        ASSERT_TRUE(ticket->answer() && ticket->answer()->text() == text);
      }
    }
  };
  {
    const std::array<std::jthread, 3> callers{std::jthread(converse, 1), std::jthread(converse, 2),
                                              std::jthread(converse, 3)};
  }
  line->close({"done"});
  EXPECT_EQ(line->ask(Kind::kCall, {std::array{std::string_view()}}, true), nullptr);
}

}  // namespace
}  // namespace covey::pool::transport_test
