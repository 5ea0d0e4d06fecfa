#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/format.h"
#include "base/json.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "targets/remote/roster.h"
#include "targets/remote/streams.h"

namespace covey::testing {
namespace {

TEST(Streams, CarryEachStreamWholeAndInOrder) {
  (void)signal(SIGPIPE, SIG_IGN);
  auto [near, far] = make_socket_pair();
  Fd near_input(dup(near.get()));
  const Streams client(std::move(near_input), std::move(near), std::chrono::minutes(1));
  const auto echo = [](const Fd& stream) {
    read_pieces(stream.get(), [&](std::string_view piece) { write_all(stream.get(), piece); });
  };
  Fd far_input(dup(far.get()));
  const Streams server(std::move(far_input), std::move(far), std::chrono::minutes(1), echo);
  std::vector<std::jthread> users;
  for (unsigned seed = 0; seed < 8; ++seed) {
    users.emplace_back([&client, seed] {
      std::mt19937 random(seed);
      const Fd stream = client.open();
      for (int turn = 0; turn < 20; ++turn) {
        const std::string sent(random() % 50'000 + 1, static_cast<char>(random()));
        send_frame(stream.get(), {{"turn", turn}}, sent);
        std::string heard;
        EXPECT_EQ(read_frame(stream.get(), &heard)["turn"], turn);
        EXPECT_EQ(heard, sent);
      }
    });
  }
  users.clear();
  const Fd open = client.open();
  server.close();
  EXPECT_THROW(read_frame(open.get()), ConnectionError);
}

// A directory, with a thread that serves it as a gate would.
TEST(Hosts, OnlyOneSideOfAPartitionGoesOn) {
  for (size_t hosts = 1; hosts < 10; ++hosts) {
    for (size_t with_user = 0; with_user < hosts; ++with_user) {
      const size_t with_head = hosts - with_user;
      EXPECT_EQ(is_majority(with_user, hosts), with_user + 1 > with_head);
    }
  }
}

TEST(Hosts, NamesNeverBecomeOptions) {
  EXPECT_EQ(destination_of("box1"), (Strings{"--", "box1"}));
  EXPECT_EQ(destination_of("ml@box1:2222"), (Strings{"-p", "2222", "--", "ml@box1"}));
  EXPECT_EQ(destination_of("[fd00::1]:22"), (Strings{"-p", "22", "--", "fd00::1"}));
  EXPECT_EQ(destination_of("fd00::1"), (Strings{"--", "fd00::1"}));
  for (const char* name : {"", "-v", "ml@-v", "a b", "a;b", "`a`", "a\nb"})
    EXPECT_NE(objection_to_host(name), "") << name;
}

TEST(Hosts, TheOddVersionIsTheOneThatFewestHave) {
  Roster hosts;
  for (const char* version : {"2.4.1", "2.10.0", "2.10.3"})
    hosts.push_back(
        {format("box{}", hosts.size() + 1), nullptr, {.versions = {{"torch", version}}}});
  hosts.push_back({"box4"});
  EXPECT_EQ(compare_versions(hosts, true), Strings{"box3 has torch 2.10.3, and box2 has 2.10.0"});
  EXPECT_EQ(hosts[0].problem, "box1 has torch 2.4.1, and box2 has 2.10.0");
  EXPECT_EQ(hosts[1].problem + hosts[2].problem, "");
  EXPECT_EQ(hosts[3].problem, "box4 has no torch, and box2 has");
}

}  // namespace
}  // namespace covey::testing
