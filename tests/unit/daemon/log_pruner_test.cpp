#include "daemon/agent/log_pruner.h"

#include <gmock/gmock.h>

#include <fstream>

namespace npuward {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr std::uintmax_t megabyte = 1U << 20U;

TEST(LogPruning, OldLogsGo) {
  EXPECT_THAT(logs_to_remove({{"old", 1, 31 * 24h}, {"recent", 1, 29 * 24h}}, {}), ElementsAre("old"));
}

TEST(LogPruning, TheAccountThatHasMostGivesUpItsOldest) {
  const std::vector<EndedLogs> all{{"modest", 1, 9h, megabyte},
                                   {"modest again", 1, 8h, megabyte},
                                   {"first", 2, 3h, 5 * megabyte},
                                   {"second", 2, 2h, 5 * megabyte},
                                   {"third", 2, 1h, 5 * megabyte}};
  EXPECT_THAT(logs_to_remove(all, {.megabytes = 12}), ElementsAre("first"));
}

TEST(LogPruning, OneHugeLogStaysAndCostsNobodyElseTheirs) {
  const std::vector<EndedLogs> all{
      {"modest", 1, 9h, megabyte}, {"modest again", 1, 8h, megabyte}, {"huge", 2, 1h, 500 * megabyte}};
  EXPECT_THAT(logs_to_remove(all, {.megabytes = 12}), testing::IsEmpty());
}

TEST(LogPruning, LiveReplicasLinksHolesAndForgedTimesDoNotCount) {
  std::string name = testing::TempDir() + "logs-XXXXXX";
  ASSERT_NE(::mkdtemp(name.data()), nullptr);
  const fs::path state = name;
  for (const char* folder : {"logs/ended/below", "logs/live", "instances/live"})
    fs::create_directories(state / folder);
  for (const char* file : {"logs/ended/below/real", "elsewhere"})
    std::ofstream(state / file) << std::string(megabyte, 'x');
  fs::create_directory_symlink(state, state / "logs/ended/link");
  const fs::path sparse = state / "logs/ended/sparse";
  std::ofstream(sparse).put('x');
  fs::resize_file(sparse, 1000 * megabyte);
  fs::last_write_time(sparse, fs::file_time_type::clock::now() + 1000h);
  const auto found = find_ended_logs(state);
  fs::remove_all(state);
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].bytes / megabyte, 1);
  EXPECT_GE(found[0].age, 0s);
}

}  // namespace
}  // namespace npuward
