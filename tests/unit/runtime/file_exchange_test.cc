#include "runtime/link/file_exchange.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <future>
#include <random>
#include <thread>

#include "base/format.h"
#include "base/json.h"
#include "support/dice.h"
#include "support/temp_dir.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "targets/nodes/node_dir.h"

namespace covey::testing {
namespace {

using FileTexts = std::map<std::string, std::string>;

struct FakeHost {
  TempDir disk;
  FarDirectory directory{disk.path() + "/code"};
  std::pair<Fd, Fd> sockets = make_socket_pair();
  std::jthread gate{[this] { serve_files(sockets.second, read_frame(sockets.second.get())); }};

  FakeHost() { make_directories(directory.path); }
  FakeHost(const FakeHost&) = delete;
  FakeHost& operator=(const FakeHost&) = delete;
  ~FakeHost() { send_frame(sockets.first.get(), {{"type", "done"}}); }

  FileTexts texts() const {
    FileTexts all;
    for (const FileEntry& entry : list_files(directory.path).entries) {
      if (!entry.is_directory()) all[entry.path] = read_file(directory.path + "/" + entry.path);
    }
    return all;
  }
};

TEST(FileExchange, GivesAllHostsTheSameFilesAndLosesNoLastWrite) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const TempDir home;
    write_file(home.path() + "/0", "from an earlier job");
    FileExchange files;
    files.add({}, home.path());
    std::array<FakeHost, 3> hosts;
    const auto with_each = [&](const auto& work) {
      for (int index = 0; FakeHost & host : hosts) {
        work(files.redirected({&host.directory, 1}), host,
             Contributor{index, std::to_string(index)});
        ++index;
      }
    };
    for (int attempt = 0; attempt < 5; ++attempt) {
      std::set<std::string> written;
      with_each([&](const FileExchange& way, FakeHost& host, const Contributor& who) {
        const std::string text = format("{} in {}", who.name, attempt);
        const std::string path = format("{}/{}", host.directory.path, random() % 3);
        if (attempt > 0 && random() % 3 == 0) {
          unlink(path.c_str());
        } else if (attempt > 0) {
          write_file(path, *written.insert(text).first);
        }
        way.collect(host.sockets.first, who, Writers::kGone);
      });
      with_each([&](const FileExchange& way, FakeHost& host, const Contributor& who) {
        way.update(host.sockets.first, who, attempt == 0);
      });
      ASSERT_EQ(hosts[1].texts(), hosts[0].texts());
      ASSERT_EQ(hosts[2].texts(), hosts[0].texts());
      for (const auto& [name, text] : hosts[0].texts()) written.erase(text);
      ASSERT_TRUE(written.empty());
    }
  }
}

TEST(FileExchange, ClearingAHostDuringALookDeletesNothingAtHome) {
  constexpr size_t kFiles = 500;
  const TempDir home;
  const FakeHost host;
  const NodeDir job{host.disk.path() + "/job"};
  const FarDirectory output = job.areas()[1];
  make_directories(output.path);
  for (size_t n = 0; n < kFiles; ++n) write_file(format("{}/{}", output.path, n), "result");
  FileExchange files;
  files.add(output, home.path());
  files.collect(host.sockets.first, {}, Writers::kGone);
  auto clearing = std::async(std::launch::async, [&] { job.remove(true); });
  while (clearing.wait_for(Duration::zero()) != std::future_status::ready)
    files.collect(host.sockets.first, {}, Writers::kRunning);
  files.collect(host.sockets.first, {}, Writers::kRunning);
  EXPECT_EQ(list_directory(home.path()).size(), kFiles);
  EXPECT_EQ(list_directory(host.disk.path()), Strings{"code"});
}

// Three hosts that run, and a spare.
class Gang {
 public:
  static constexpr int kRunning = 3;

  Gang() {
    start_supervisor();
    for (int host = 0; host < kRunning; ++host) {
      way_to(host).update(gate(host), who(host), true);
      files_.await(who(host));
    }
  }

  void start_supervisor() {
    files_ = {};
    files_.add({"/code"}, home_.path());
    files_.keep_notes_in(notes_.path());
    files_.hold_saves(notes_.path());
  }
  void replace_supervisor() {
    start_supervisor();
    for (int host = 0; host < kRunning; ++host) files_.await(who(host));
  }

  std::string path(int host, const std::string& name) {
    return at(host).directory.path + "/" + name;
  }
  void write(int host, const std::string& name, const std::string& text) {
    make_directories(parent_of(path(host, name)));
    write_file(path(host, name), text);
  }
  void append(int host, const std::string& name) {
    write_all(open_file(path(host, name), O_WRONLY | O_CREAT | O_APPEND).get(), "line\n");
  }
  void look(int host, Writers writers = Writers::kRunning) {
    way_to(host).collect(gate(host), who(host), writers);
  }
  void look_at_all(int rounds) {
    for (int looks = 0; looks < rounds * kRunning; ++looks) look(looks % kRunning);
  }
  std::string collected(const std::string& name) const {
    return try_read_file(home_.path() + "/" + name).value_or("");
  }

  // Returns what every host then has.
  FileTexts restart_without(int lost) {
    for (int host = 0; host < kRunning; ++host) {
      if (host != lost) look(host, Writers::kGone);
    }
    files_.end_attempt();
    remarks = files_.release();
    way_to(kRunning).update(gate(kRunning), who(kRunning), true);
    for (int host = 0; host < kRunning; ++host) {
      if (host == lost) continue;
      way_to(host).update(gate(host), who(host), false);
      EXPECT_EQ(at(host).texts(), at(kRunning).texts());
    }
    return at(kRunning).texts();
  }

  Strings remarks;

 private:
  static Contributor who(int host) { return {host, format("box{}", host)}; }
  FakeHost& at(int host) { return hosts_.at(static_cast<size_t>(host)); }
  const Fd& gate(int host) { return at(host).sockets.first; }
  FileExchange way_to(int host) { return files_.redirected({&at(host).directory, 1}); }

  TempDir home_;
  TempDir notes_;
  FileExchange files_;
  std::array<FakeHost, kRunning + 1> hosts_;
};

// As PyTorch's distributed checkpoints do: in place, or in a new directory that replaces the last.
void save_shards(Gang& gang, int step, bool is_in_place) {
  const std::string folder = is_in_place ? "ckpt" : format("step-{}", step);
  for (int host = 0; host < Gang::kRunning; ++host) {
    gang.write(host, format("{}/__{}_0.distcp", folder, host), format("{} done", step));
    if (!is_in_place) try_remove_tree(gang.path(host, format("step-{}", step - 1)));
  }
  gang.write(0, "latest", format("{} done", step));
}

TEST(HeldSaves, ALostHostNeverLeavesShardsOfTwoSteps) {
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Gang gang;
    const bool is_in_place = dice.one_in(2);
    int step = 0;
    int safe = 0;
    const auto save_for_sure = [&] {
      save_shards(gang, safe = ++step, is_in_place);
      gang.look_at_all(2);
    };
    save_for_sure();
    for (int events = dice.below(14); events > 0; --events) {
      const int host = dice.below(Gang::kRunning);
      gang.append(host, format("log{}.txt", host));
      if (dice.one_in(3)) save_shards(gang, ++step, is_in_place);
      if (dice.one_in(8)) gang.replace_supervisor();
      gang.look(host);
      if (dice.one_in(12)) {
        gang.look_at_all(1);
        save_for_sure();
      }
    }
    FileTexts files = gang.restart_without(dice.below(Gang::kRunning));
    std::erase_if(files, [](const auto& file) { return file.first.starts_with("log"); });
    EXPECT_EQ(files.size(), 4);
    for (const auto& [name, text] : files) EXPECT_EQ(text, files.at("latest")) << name;
    EXPECT_GE(std::stoi(files.at("latest")), safe);
  }
}

TEST(HeldSaves, ShardsThatChangeAtEveryLookStayAsTheyWereAndHoldUpNoSlowerSave) {
  Gang gang;
  save_shards(gang, 1, true);
  gang.look_at_all(2);
  for (int step = 2; step < 26; ++step) {
    save_shards(gang, step, true);
    if (step == 17) gang.write(0, "best.pt", "best");
    gang.look(step % Gang::kRunning);
  }
  const FileTexts files = gang.restart_without(1);
  EXPECT_EQ(files.at("latest") + files.at("ckpt/__2_0.distcp"), "1 done1 done");
  EXPECT_EQ(files.at("best.pt"), "best");
  EXPECT_EQ(gang.collected(".covey-incomplete/1/box0/latest"), "25 done");
  EXPECT_EQ(gang.remarks.size(), 1);
}

TEST(HeldSaves, OfFoldersThatComeAtEveryLookTheNewestIsWholeAndOldOnesGo) {
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Gang gang;
    const int deleters = dice.one_in(2) ? 1 : Gang::kRunning;
    // The folders that last for two steps are gone before all hosts have been looked at twice.
    const int kept = dice.one_in(3) ? 2 : 8;
    const int steps = 26 + dice.below(6);
    for (int step = 1; step <= steps; ++step) {
      for (int host = 0; host < Gang::kRunning; ++host) {
        gang.write(host, format("run1/step-{}/rank{}/shard", step, host), "saved");
        if (host < deleters) try_remove_tree(gang.path(host, format("run1/step-{}", step - kept)));
      }
      gang.write(0, "latest", format("{} done", step));
      step == 1 ? gang.look_at_all(2) : gang.look(step % Gang::kRunning);
    }
    const FileTexts files = gang.restart_without(dice.below(Gang::kRunning));
    const auto shards_of = [&](int step) {
      return std::ranges::count_if(files, [&](const auto& file) {
        return file.first.starts_with(format("run1/step-{}/", step));
      });
    };
    int newest = steps;
    while (newest > 0 && shards_of(newest) == 0) --newest;
    EXPECT_EQ(shards_of(newest), Gang::kRunning);
    EXPECT_EQ(shards_of(std::stoi(files.at("latest"))), Gang::kRunning);
    EXPECT_GE(newest, kept == 2 ? 1 : steps - 7);
    EXPECT_FALSE(files.contains("run1/step-14/rank0/shard"));
  }
}

TEST(HeldSaves, TheFirstSaveGoesInWholeOrNotAtAll) {
  Gang gang;
  save_shards(gang, 1, false);
  gang.look(0);
  gang.look(1);
  EXPECT_EQ(gang.restart_without(2), FileTexts());
}

TEST(HeldSaves, NewNamesAtEveryLookDelayRank0sSaveByOneRound) {
  Gang gang;
  gang.write(0, "ckpt-1.pt", "saved");
  for (const char* name : {"x1", "y1"}) {
    gang.write(0, name, "");
    gang.look_at_all(1);
  }
  EXPECT_EQ(gang.collected("ckpt-1.pt"), "saved");
}

TEST(HeldSaves, AFileThatIsBeingWrittenAnewHoldsUpTheRestOfItsSave) {
  Gang gang;
  gang.write(0, "model.pt", "old");
  gang.write(0, "optimizer.pt", "old");
  gang.look_at_all(1);
  EXPECT_EQ(gang.collected("model.pt"), "old");
  gang.write(0, "model.pt", "new");
  const Fd slow = open_file(gang.path(0, "optimizer.pt"), O_WRONLY | O_TRUNC);
  gang.look_at_all(5);
  EXPECT_EQ(gang.restart_without(0), (FileTexts{{"model.pt", "old"}, {"optimizer.pt", "old"}}));
}

TEST(HeldSaves, WhatRank0AloneSavesSurvivesTheLossOfAnother) {
  Gang gang;
  for (int step = 1; step < 4; ++step) {
    for (int host = 0; host < Gang::kRunning; ++host) gang.append(host, format("log{}.txt", host));
    gang.look_at_all(step == 1 ? 2 : 1);
    gang.write(0, format("ckpt-{}.pt", step), "saved");
  }
  EXPECT_TRUE(gang.restart_without(2).contains("ckpt-3.pt"));
  EXPECT_EQ(gang.remarks, Strings());
}

TEST(HeldSaves, NothingIsLeftOutIfNoHostIsLost) {
  Gang gang;
  for (int step = 1; step < 9; ++step) {
    save_shards(gang, step, true);
    gang.look(step % 2);
  }
  for (const auto& [name, text] : gang.restart_without(-1)) EXPECT_EQ(text, "8 done") << name;
  EXPECT_EQ(gang.collected("ckpt/__2_0.distcp"), "8 done");
  EXPECT_EQ(gang.remarks, Strings());
}

}  // namespace
}  // namespace covey::testing
