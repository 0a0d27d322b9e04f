#include "daemon/agent/log_pruner.h"

#include <gmock/gmock.h>

#include <fstream>

namespace npuward {
namespace {

namespace fs = std::filesystem;
using testing::UnorderedElementsAre;

class LogPruning : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "logs-XXXXXX";
    ASSERT_NE(::mkdtemp(pattern.data()), nullptr);
    state = pattern;
  }
  void TearDown() override { fs::remove_all(state); }

  void add(const std::string& instance, Duration age, std::uintmax_t megabytes = 0) const {
    const fs::path folder = state / "logs" / instance;
    fs::create_directories(folder);
    std::ofstream(folder / "output.log").put('x');
    fs::resize_file(folder / "output.log", megabytes << 20U);
    for (const fs::path& each : {folder / "output.log", folder})
      fs::last_write_time(each, fs::file_time_type::clock::now() - age);
  }
  [[nodiscard]] std::vector<std::string> left_by(const LogRetention& retention) const {
    prune_logs(state, retention);
    std::vector<std::string> names;
    for (const auto& folder : fs::directory_iterator(state / "logs"))
      names.push_back(folder.path().filename());
    return names;
  }

  fs::path state;
};

TEST_F(LogPruning, OldLogsGoUnlessTheirReplicaIsStillThere) {
  add("old", 31 * 24h);
  add("quiet", 31 * 24h);
  add("recent", 29 * 24h);
  fs::create_directories(state / "instances/quiet");
  EXPECT_THAT(left_by({}), UnorderedElementsAre("quiet", "recent"));
}

TEST_F(LogPruning, TheOldestMakeRoomAndOneLargeLogStays) {
  add("first", 3h, 1);
  add("second", 2h, 50);
  add("third", 1h, 1);
  EXPECT_THAT(left_by({.megabytes = 2}), UnorderedElementsAre("second", "third"));
}

TEST_F(LogPruning, WhatALinkPointsToIsNeitherCountedNorRemoved) {
  add("old", 1h);
  std::ofstream(state / "precious").put('x');
  fs::create_symlink(state / "precious", state / "logs/old/link");
  fs::create_directory_symlink(state, state / "logs/old/folder");
  fs::last_write_time(state / "logs/old", fs::file_time_type::clock::now() - 1h);
  EXPECT_THAT(left_by({.age = 10min}), testing::IsEmpty());
  EXPECT_TRUE(fs::exists(state / "precious"));
}

}  // namespace
}  // namespace npuward
