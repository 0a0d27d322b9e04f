#include <gmock/gmock.h>

#include "health/chip_mapping.h"
#include "health/error_codes.h"
#include "health/tool_outcome.h"
#include "tests/unit/health/samples.h"

namespace npuward {
namespace {

using testing::HasSubstr;
using End = ToolOutcome::End;

// "card:chip=logic/physical" for each chip, or the error.
std::string summary_of_mapping(std::string_view output) {
  const auto mapping = parse_chip_mapping(output);
  if (!mapping) return mapping.error();
  const auto shown = [](auto id) { return id ? std::to_string(static_cast<int>(*id)) : "?"; };
  std::vector<std::string> chips;
  for (const auto& [address, ids] : *mapping) {
    chips.push_back(fmt::format("{}:{}={}/{}", static_cast<int>(address.card), static_cast<int>(address.chip),
                                shown(ids.logic_id), shown(ids.physical_id)));
  }
  return fmt::to_string(fmt::join(chips, " "));
}

std::string summary_of_codes(std::string_view output) {
  const auto answer = parse_error_codes(output);
  if (!answer) return answer.error();
  std::string summary(answer->severity ? name_of(*answer->severity) : "?");
  for (const ErrorCode& error : answer->codes) summary += " " + error.code;
  return summary;
}

TEST(ChipMapping, FindsColumnsByHeaderAndSkipsControllers) {
  EXPECT_EQ(summary_of_mapping("noise\r\n\tNPU ID  Chip Phy-ID  Chip ID  Chip Logic ID  Chip Name\r\n"
                               "\t-1  -  0  -  Mcu\r\n\t3  7  1  0  Ascend 910\r\n[WARNING] noise\r\n"),
            "3:1=0/7");
}

TEST(ChipMapping, RefusesOtherOutput) {
  EXPECT_EQ(summary_of_mapping(fixture("no-chip-ids")), "it maps no chips");
  EXPECT_THAT(summary_of_mapping("NPU ID  Chip ID  Chip Logic ID  Chip Name\n12  0  1"),
              HasSubstr("cut off"));
}

TEST(ErrorCodes, ReadsEachSpellingAndContinuedLines) {
  const auto* output =
      "Health Status : Alarm\r\nError Code : 0x80e20207, 80C98001\r\n   : 8C03A000\r\n"
      "Error Information : hot: very\r\n\r\n : stuck\r\n : silent\r\n";
  EXPECT_EQ(summary_of_codes(output), "Alarm 80E20207 80C98001 8C03A000");
  EXPECT_EQ(parse_error_codes(output)->codes.at(0).information, "hot: very");
  EXPECT_EQ(parse_error_codes(output)->codes.at(2).information, "silent");
}

TEST(ErrorCodes, RefusesOtherOutput) {
  EXPECT_FALSE(parse_error_codes(fixture("no-hbm")));
  EXPECT_FALSE(parse_error_codes("Health : OK\nChip ID : 0\n"));
  EXPECT_FALSE(parse_error_codes("Health : Alarm\nError Code : query failed\n"));
}

TEST(ErrorCodesProperty, ATruncationIsRefusedOrHasEveryCode) {
  const std::string_view output = "Health : Alarm\nError Code : 80E20207 80C98001\nError Information : hot\n";
  for (std::size_t length = 0; length < output.size(); ++length) {
    const auto part = output.substr(0, length);
    EXPECT_TRUE(!parse_error_codes(part) || summary_of_codes(part) == "Alarm 80E20207 80C98001") << part;
  }
}

TEST(ToolOutcome, AKnownErrorIsQuotedWithItsHint) {
  const auto failure =
      read_chip_table({.end = End::failed,
                       .detail = "exit status 172",
                       .output = "DrvMngGetConsoleLogLevel failed.\nno luck, ret is -8020\n"})
          .error();
  EXPECT_EQ(failure.reason, "npu-smi failed (exit status 172): no luck, ret is -8020");
  EXPECT_THAT(failure.hint, HasSubstr("Another container"));
}

TEST(ToolOutcome, ATableFromARunThatFailedIsNotBelieved) {
  const auto table = read_chip_table({.end = End::failed, .detail = "SIGSEGV", .output = fixture("no-hbm")});
  EXPECT_EQ(table.error().reason, "npu-smi failed (SIGSEGV)");
}

TEST_F(RealSamples, Mappings) {
  for (const std::string& name : samples_of("mapping__"))
    EXPECT_TRUE(parse_chip_mapping(sample(name))) << name;
  EXPECT_EQ(summary_of_mapping(sample("mapping__310P-duo__name-masked.txt")),
            "1:0=0/? 1:1=1/? 2:0=2/? 2:1=3/? 4:0=4/? 4:1=5/? 5:0=6/? 5:1=7/?");
  EXPECT_EQ(summary_of_mapping(sample("mapping__310__MiniD-card215.txt")),
            "215:0=0/? 215:1=1/? 215:2=2/? 215:3=3/?");
  EXPECT_EQ(summary_of_mapping(sample("mapping__310__MiniD-mcu.txt")), "6:0=0/? 6:1=1/? 6:2=2/? 6:3=3/?");
  for (const char* name : {"mapping__910A.txt", "mapping__910B2__trailing-space.txt"}) {
    EXPECT_EQ(summary_of_mapping(sample(name)),
              "0:0=0/? 1:0=1/? 2:0=2/? 3:0=3/? 4:0=4/? 5:0=5/? 6:0=6/? 7:0=7/?");
  }
  EXPECT_EQ(summary_of_mapping(sample("mapping__950DT__fragment.txt")), "0:0=?/0 1:0=?/1");
  EXPECT_EQ(summary_of_mapping(sample("mapping__A3__fragment.txt")), "0:0=0/0 0:1=1/1 1:0=2/2 1:1=3/3");
}

TEST_F(RealSamples, HealthQueries) {
  EXPECT_EQ(summary_of_codes(sample("health__ok.txt")), "OK");
  EXPECT_EQ(summary_of_codes(sample("health__950__ok.txt")), "OK");
  EXPECT_EQ(summary_of_codes(sample("health__910B2C__80C98001.txt")), "Alarm 80C98001");
  EXPECT_EQ(summary_of_codes(sample("health__alarm__three-codes.txt")), "Alarm A4025021 8C03A000 8C084E00");
}

TEST_F(RealSamples, EachErrorHasAHintOfItsOwn) {
  std::set<std::string> hints{read_chip_table({}).error().hint};
  for (const std::string& name : samples_of("error__")) {
    const auto table = read_chip_table({.output = sample(name)});
    ASSERT_FALSE(table) << name;
    EXPECT_TRUE(hints.insert(table.error().hint).second) << name;
  }
}

}  // namespace
}  // namespace npuward
