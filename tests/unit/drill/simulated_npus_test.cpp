#include "drill/simulated_npus.h"

#include <gmock/gmock.h>

#include "daemon/io/files.h"
#include "drill/simulated_smi.h"

namespace npuward {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class SimulatedNpusTest : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(folder);
    ASSERT_TRUE(replace_file(folder / "npus.json", R"({"chips": [{}, {"missing": true}, {}]})"));
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  [[nodiscard]] SimulatedNpus state() const { return load_simulated_npus(folder).value(); }

  std::filesystem::path folder = testing::TempDir() + "simulated-npus-" + std::to_string(::getpid());
};

TEST_F(SimulatedNpusTest, FaultsAreShownOnceAndCleared) {
  for (const int chip : {0, 2, 2}) ASSERT_TRUE(show_simulated_fault(folder, LogicId{chip}, "0x80e20207"));
  ASSERT_TRUE(clear_simulated_faults(folder, LogicId{0}));
  EXPECT_THAT(state().chips[0].codes, ElementsAre());
  EXPECT_THAT(state().chips[2].codes, ElementsAre("80E20207"));
  ASSERT_TRUE(clear_simulated_faults(folder, std::nullopt));
  EXPECT_EQ(state().chips, std::vector<SimulatedChip>(3));
}

TEST_F(SimulatedNpusTest, BadRequestsNameTheirCause) {
  EXPECT_THAT(show_simulated_fault(folder, LogicId{3}, "80E20207").error(), HasSubstr("there is no chip 3"));
  EXPECT_THAT(show_simulated_fault(folder, LogicId{0}, "hot").error(), HasSubstr("not a fault code"));
  EXPECT_THAT(create_simulated_npus(folder, 0).error(), HasSubstr("1 to 64 chips"));
}

TEST_F(SimulatedNpusTest, AMissingCardIsNeitherListedNorQueried) {
  EXPECT_THAT(answer_as_npu_smi(state(), {"info", "-l"}).output, testing::ContainsRegex("Total Count +: 2"));
  EXPECT_EQ(answer_as_npu_smi(state(), {"info", "-t", "health", "-i", "1", "-c", "0"}).exit_status, 215);
}

}  // namespace
}  // namespace npuward
