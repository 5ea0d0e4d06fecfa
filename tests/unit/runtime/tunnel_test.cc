#include "runtime/link/tunnel.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "runtime/link/wire.h"
#include "support/dice.h"
#include "system/os/socket.h"

namespace covey::tunnel_test {
namespace {

using testing::Dice;
using Side = PskSession::Side;

std::string random_text(Dice& dice, int size) {
  std::string text(static_cast<size_t>(size), '\0');
  for (char& c : text) c = static_cast<char>(dice.below(256));
  return text;
}

bool send_text(const Fd& socket, std::string_view text) {
  return send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text);
}

std::string rest_of(const Fd& socket) {
  std::string text;
  read_pieces(socket.get(), [&](std::string_view piece) { text += piece; });
  return text;
}

std::pair<Tunnel, Tunnel> open_both(Fd near, Fd far) {
  auto listening = std::async(std::launch::async,
                              [&] { return open_tunnel(std::move(far), Side::kListening, "key"); });
  Tunnel dialling = open_tunnel(std::move(near), Side::kDialling, "key");
  return {std::move(dialling), listening.get()};
}

std::pair<Tunnel, Tunnel> open_over_tcp() {
  HostPort address{"127.0.0.1", 0};
  const std::vector<Fd> listeners = listen_tcp(address);
  Fd near = connect_tcp(address, std::chrono::minutes(1));
  return open_both(std::move(near), Fd(accept(listeners[0].get(), nullptr, nullptr)));
}

TEST(Tunnel, CarriesEachDirectionToItsOwnEnd) {
  for (int seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const std::string question = random_text(dice, dice.below(dice.one_in(2) ? 20 : 500'000));
    const std::string early = random_text(dice, dice.below(dice.one_in(2) ? 20 : 500'000));
    auto ends = open_over_tcp();
    const std::jthread asking([&] {
      EXPECT_TRUE(send_text(ends.first.socket, question));
      shutdown(ends.first.socket.get(), SHUT_WR);
    });
    const std::jthread answering([&] {
      EXPECT_TRUE(send_text(ends.second.socket, early));
      EXPECT_TRUE(send_text(ends.second.socket, rest_of(ends.second.socket)));
      ends.second.socket.reset();
    });
    EXPECT_TRUE(rest_of(ends.first.socket) == early + question) << seed;
  }
}

TEST(Tunnel, HoldsAWriterBackAndDeliversAllThatItWroteBeforeClosing) {
  auto [writer, reader] = open_over_tcp();
  const std::string block(size_t{64} << 10U, 'x');
  size_t written = 0;
  for (pollfd room{writer.socket.get(), POLLOUT, 0}; poll(&room, 1, 100) > 0;) {
    const ssize_t count = send(room.fd, block.data(), block.size(), MSG_DONTWAIT);
    written += static_cast<size_t>(std::max<ssize_t>(count, 0));
    ASSERT_LT(written, size_t{128} << 20U);
  }
  writer.socket.reset();
  size_t arrived = 0;
  read_pieces(reader.socket.get(), [&, &socket = reader.socket](std::string_view piece) {
    arrived += piece.size();
    // Over plain TCP, this would reset the connection.
    send(socket.get(), "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  });
  EXPECT_EQ(arrived, written);
  writer.closed.wait();
}

TEST(Tunnel, AWriterLearnsThatThePeerHasClosedAndStillGetsItsLastWords) {
  auto [writer, quitter] = open_over_tcp();
  ASSERT_TRUE(send_text(quitter.socket, "no room"));
  quitter.socket.reset();
  for (const std::string block(size_t{64} << 10U, 'x'); send_text(writer.socket, block);) {
  }
  EXPECT_EQ(rest_of(writer.socket), "no room");
  quitter.closed.wait();
  writer.closed.wait();
}

TEST(Tunnel, BothEndsRefuseAnotherKey) {
  const auto refusal = [](Fd socket, Side side, const char* key) -> std::optional<PskError::Kind> {
    try {
      open_tunnel(std::move(socket), side, key);
      return std::nullopt;
    } catch (const PskError& error) {
      return error.kind();
    }
  };
  auto [near, far] = make_socket_pair();
  auto gate = std::async(std::launch::async, refusal, std::move(far), Side::kListening, "key");
  EXPECT_EQ(refusal(std::move(near), Side::kDialling, "KEY"), PskError::Kind::kOtherKey);
  EXPECT_EQ(gate.get(), PskError::Kind::kOtherKey);
}

TEST(Tunnel, DeliversNothingFromAChangedByteOnAndCloses) {
  constexpr int kSize = 40'000;
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    // A record whose length has grown is checked once that many bytes have come.
    const std::string text = random_text(dice, kSize) + std::string(20'000, 'x');
    // The first ones are a record's header.
    const auto place = static_cast<size_t>(seed < 8 ? seed : dice.below(kSize));
    const auto bit = static_cast<char>(1U << static_cast<unsigned>(dice.below(8)));
    auto left = make_socket_pair();
    auto right = make_socket_pair();
    std::atomic<bool> is_open = false;
    std::string seen;
    const std::jthread forth([&] {
      read_pieces(left.second.get(), [&](std::string_view piece) {
        const size_t start = seen.size();
        if (is_open) seen += piece;
        if (start <= place && place < seen.size())
          seen[place] = static_cast<char>(seen[place] ^ bit);
        send_text(right.first, start < seen.size() ? std::string_view(seen).substr(start) : piece);
      });
      shutdown(right.first.get(), SHUT_RDWR);
    });
    const std::jthread back([&] {
      read_pieces(right.first.get(),
                  [&](std::string_view piece) { send_text(left.second, piece); });
      shutdown(left.second.get(), SHUT_RDWR);
    });
    auto [sender, receiver] = open_both(std::move(left.first), std::move(right.second));
    is_open = true;
    send_text(sender.socket, text);
    shutdown(sender.socket.get(), SHUT_WR);
    const std::string arrived = rest_of(receiver.socket);
    EXPECT_TRUE(arrived.size() <= place && text.starts_with(arrived)) << seed;
    EXPECT_FALSE(send_text(receiver.socket, "more")) << seed;
  }
}

}  // namespace
}  // namespace covey::tunnel_test
