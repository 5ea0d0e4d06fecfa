#include <fcntl.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "runtime/results/baseline.h"
#include "runtime/results/collection.h"
#include "runtime/results/transfer.h"
#include "support/dice.h"
#include "support/temp_dir.h"
#include "system/os/file.h"

namespace covey::testing {
namespace {

using FileTexts = std::map<std::string, std::string>;

FileTexts texts_in(const std::string& directory) {
  FileTexts texts;
  for (const FileEntry& entry : list_files(directory).entries) {
    if (!entry.is_directory()) texts[entry.path] = read_file(directory + "/" + entry.path);
  }
  return texts;
}

void hand_in(Collection& collection, const Contributor& who, const FileTexts& files,
             const Strings& deleted = {}) {
  const Staging staging(collection.directory());
  for (const auto& [name, text] : files) write_file(staging.path() + "/" + name, text);
  collection.accept(who, staging, {deleted});
}

FileTexts given_to(Collection& collection, const Contributor& who, bool is_new = true) {
  const TempDir pod;
  copy_files(collection.files_for(who, is_new), pod.path());
  return texts_in(pod.path());
}

class CollectionTest : public ::testing::Test {
 protected:
  TempDir home_;
  Collection collection_{home_.path(), [this] { return list_files(home_.path()); }};
  Contributor first_{0, "worker-0"};
  Contributor second_{1, "worker-1"};
};

TEST_F(CollectionTest, GivesTheNameToTheFirstReplicaWhoeverComesFirst) {
  hand_in(collection_, second_, {{"a", "second"}});
  hand_in(collection_, first_, {{"a", "first"}});
  EXPECT_EQ(texts_in(home_.path()), (FileTexts{{"a", "first"}, {"a.from-worker-1", "second"}}));
  EXPECT_EQ(given_to(collection_, second_).at("a"), "first");
  hand_in(collection_, first_, {{"a", "first again"}});
  hand_in(collection_, second_, {{"a", "second again"}});
  hand_in(collection_, second_, {{"a", "second at last"}});
  EXPECT_EQ(texts_in(home_.path()), (FileTexts{{"a", "first again"},
                                               {"a.from-worker-1", "second"},
                                               {"a.from-worker-1.2", "second at last"}}));
}

TEST_F(CollectionTest, ReplacesAFileThatTheReplicaWasGiven) {
  hand_in(collection_, first_, {{"a", "old"}});
  EXPECT_EQ(given_to(collection_, second_, false), (FileTexts{{"a", "old"}}));
  hand_in(collection_, second_, {{"a", "new"}});
  EXPECT_EQ(texts_in(home_.path()), (FileTexts{{"a", "new"}}));
  EXPECT_TRUE(given_to(collection_, second_, false).empty());
}

TEST_F(CollectionTest, DeletesOnlyAReplicasOwnFiles) {
  write_file(home_.path() + "/users", "x");
  hand_in(collection_, first_, {{"own", "x"}, {"both", "x"}});
  hand_in(collection_, second_, {{"theirs", "x"}, {"both", "x"}});
  hand_in(collection_, first_, {}, {"users", "own", "both", "theirs"});
  EXPECT_EQ(texts_in(home_.path()), (FileTexts{{"both", "x"}, {"theirs", "x"}, {"users", "x"}}));
}

// What a replica last wrote may be replaced only by one that was given it afterwards.
TEST(Collection, KeepsEveryVersionThatNobodyBuiltUpon) {
  for (int seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    const TempDir home;
    Collection collection(home.path(), [&] { return list_files(home.path()); });
    std::map<int, FileTexts> disks;
    std::set<std::string> needed;
    for (int step = 0; step < 25; ++step) {
      const int index = dice.below(3);
      const Contributor who{index, format("worker-{}", index)};
      if (!disks.contains(index) || dice.one_in(4)) disks[index] = given_to(collection, who);
      const std::string name = dice.one_in(2) ? "a" : "b";
      needed.erase(disks[index][name]);
      needed.insert(disks[index][name] = std::to_string(step));
      hand_in(collection, who, {{name, disks[index][name]}});
      std::set<std::string> missing = needed;
      for (const auto& [path, text] : texts_in(home.path())) missing.erase(text);
      ASSERT_TRUE(missing.empty()) << "seed " << seed << ", step " << step;
    }
  }
}

TEST(Baseline, SeesAWriteInTheSameTickOfTheClock) {
  const TempDir dir;
  const std::string root = dir.path() + "/code";
  make_directories(root);
  for (int round = 0; round < 50; ++round) {
    write_file(root + "/new line\n", "aa");
    write_file(root + "/same", "aa");
    Baseline::take(root, Scope::kWorkdir).save(dir.path() + "/baseline");
    ASSERT_TRUE(write_all(open_file(root + "/new line\n", O_WRONLY).get(), "bb"));
    const FileList changes = Baseline::load(dir.path() + "/baseline").changes_in(list_files(root));
    ASSERT_EQ(changes.entries.size(), 1U);
    EXPECT_EQ(changes.entries[0].path, "new line\n");
  }
}

TEST(Transfer, KeepsNamesThatAreNotTextAndTimes) {
  const TempDir from;
  const TempDir to;
  const std::string name = "caf\xe9 \xc3\xa9" + std::string(200, 'x');
  write_file(from.path() + "/" + name, std::string(600'000, 'w'));
  EXPECT_TRUE(copy_files(list_files(from.path()), to.path()).empty());
  EXPECT_EQ(texts_in(to.path()), texts_in(from.path()));
  EXPECT_EQ(stamp_of(to.path() + "/" + name).modified, stamp_of(from.path() + "/" + name).modified);
}

TEST(Transfer, ThatBreaksOffReplacesNothing) {
  const TempDir from;
  const TempDir to;
  write_file(from.path() + "/best", std::string(600'000, 'w'));
  write_file(to.path() + "/best", "good");
  const TarSource broken = [&](const ByteSink& sink) {
    send_files(list_files(from.path()), [&](std::string_view bytes) {
      sink(bytes);
      throw Error("gone");
    });
  };
  EXPECT_THROW(receive_files(broken, Staging(to.path()).path()), Error);
  EXPECT_EQ(list_directory(to.path()), Strings{"best"});
  EXPECT_EQ(read_file(to.path() + "/best"), "good");
}

}  // namespace
}  // namespace covey::testing
