#include "health/chip_table.h"

#include <gmock/gmock.h>

#include <random>

#include "health/text.h"
#include "tests/unit/health/samples.h"

namespace npuward {
namespace {

using testing::HasSubstr;

constexpr std::array fixtures{"two-chips-a-card", "no-hbm", "no-chip-ids"};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string without_line(const std::string& table, std::size_t index) {
  auto lines = text::lines(table);
  lines.erase(lines.begin() + static_cast<std::ptrdiff_t>(index));
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

void expect_truncations_are_safe(std::string_view table, std::size_t length_max) {
  const auto whole = parse_chip_table(table);
  ASSERT_TRUE(whole) << whole.error();
  for (std::size_t length = 0; length < std::min(table.size(), length_max); ++length) {
    const auto part = parse_chip_table(table.substr(0, length));
    if (!part) continue;
    ASSERT_LE(part->size(), whole->size());
    ASSERT_TRUE(std::equal(part->begin(), part->end(), whole->begin())) << table.substr(0, length);
    // With chips lost, the cut must have been one that leaves no trace: at the end of a line.
    const std::string_view rest_of_line = table.substr(length, table.find('\n', length) - length);
    ASSERT_TRUE(part->size() == whole->size() || table[length - 1] == '\n' ||
                text::trim(rest_of_line).empty())
        << table.substr(0, length);
  }
}

TEST(ChipTable, ReadsTwoChipsOnACard) {
  const std::string output = fixture("two-chips-a-card");
  EXPECT_EQ(summary_of_table(output),
            "2:0:OK:61:60111/65536 2:1:Warning:88:60222/65536 3:0:OK:39:3001/65536 3:1:Alarm:40:3002/65536");
  const TableChip chip = parse_chip_table(output)->at(1);
  EXPECT_EQ(chip.measured.aicore_percent, 95);
  EXPECT_EQ(chip.numbers, ChipNumbers{.physical_id = PhysicalId{5}});
  EXPECT_FALSE(chip.queried_by_card);
}

TEST(ChipTable, ReadsDeviceMemoryNamesWithSpacesAndAbsentMetrics) {
  const std::string output = fixture("no-hbm");
  EXPECT_EQ(summary_of_table(output), "4096:0:OK:51:1500/21500 4096:1:UNKNOWN:?:?/?");
  const auto chips = parse_chip_table(output).value();
  EXPECT_EQ(chips[0].measured.name, "Ascend 310P3");
  EXPECT_EQ(chips[0].numbers, ChipNumbers{.logic_id = LogicId{5}});
  EXPECT_EQ(chips[1].measured.aicore_percent, std::nullopt);
}

TEST(ChipTable, ReadsALayoutWithoutChipIds) {
  const std::string output = fixture("no-chip-ids");
  EXPECT_EQ(summary_of_table(output), "1:0:OK:58:120000/131072 6:0:Critical:-3:5000/131072");
  const TableChip chip = parse_chip_table(output)->front();
  EXPECT_EQ(chip.measured.aicore_percent, 73);
  EXPECT_TRUE(chip.queried_by_card);
}

TEST(ChipTable, FindsColumnsByTheirHeaders) {
  EXPECT_EQ(summary_of_table("| Health | Name  NPU | Fan(rpm) Temp(C) Power(W) |\n"
                             "| Bus-Id | Chip      | HBM-Usage(MB)  AICore(%)  |\n"
                             "+========+===========+===========================+\n"
                             "| OK     | 910B  7   | 900      45      80.5     |\n"
                             "| NA     | 1         | 10 / 20        3          |\n"),
            "7:1:OK:45:10/20");
}

TEST(ChipTable, ABlankMetricDoesNotShiftItsNeighbours) {
  EXPECT_THAT(summary_of_table(replaced(fixture("two-chips-a-card"), "301.5", "     ")),
              testing::StartsWith("2:0:OK:61:60111/65536"));
}

TEST(ChipTable, IgnoresNoiseLineEndsAndPadding) {
  for (const char* name : fixtures) {
    const std::string clean = fixture(name);
    std::string squeezed = clean;
    while (text::contains(squeezed, "  ")) squeezed = replaced(squeezed, "  ", " ");
    for (const std::string& variant :
         {"DrvMngGetConsoleLogLevel failed. (ret=4)\n" + clean, clean + "[WARNING] Driver is incomplete.\n",
          replaced(clean, "\n", "\r\n"), replaced(clean, "\n", " \n\n    "), squeezed,
          replaced(clean, "=+\n", "=+\na log line\n"), clean.substr(0, clean.size() - 1)}) {
      EXPECT_EQ(parse_chip_table(variant), parse_chip_table(clean)) << variant;
    }
  }
}

TEST(ChipTable, TheProcessTableMayBeCutAnywhere) {
  const std::string table = fixture("two-chips-a-card");
  const auto chips_end = table.find("=+\n", table.find("3002 /")) + 2;
  for (std::size_t length = chips_end; length < table.size(); ++length) {
    ASSERT_EQ(parse_chip_table(table.substr(0, length)), parse_chip_table(table)) << length;
  }
}

TEST(ChipTable, NamesWhatIsWrong) {
  const std::string table = fixture("two-chips-a-card");
  EXPECT_EQ(summary_of_table("hello\n"), "it printed no table");
  EXPECT_EQ(summary_of_table(table.substr(0, table.find("| 2 "))), "its table lists no chips");
  EXPECT_THAT(summary_of_table(table.substr(0, table.find("222/"))), HasSubstr("cut off"));
  EXPECT_THAT(summary_of_table(replaced(table, "Health", "Status")), HasSubstr("no Health column"));
  EXPECT_THAT(summary_of_table(replaced(table, "| 3     Ascend", "| 2     Ascend")), HasSubstr("twice"));
}

TEST(ChipTableProperty, ATruncationIsRefusedOrACorrectPrefix) {
  for (const char* name : fixtures) expect_truncations_are_safe(fixture(name), std::string::npos);
}

TEST(ChipTableProperty, ALostLineIsRefusedOrChangesNothing) {
  for (const char* name : fixtures) {
    const std::string table = fixture(name);
    for (std::size_t line = 0; line < text::lines(table).size(); ++line) {
      const auto damaged = parse_chip_table(without_line(table, line));
      EXPECT_TRUE(!damaged || damaged == parse_chip_table(table)) << without_line(table, line);
    }
  }
}

TEST(ChipTableProperty, DamageYieldsOnlyPrintableText) {
  std::mt19937 random(1);
  constexpr std::string_view damage = "|+-= /\n\t09(x\xff\x1b";
  for (int round = 0; round < 3000; ++round) {
    std::string table = fixture(fixtures.at(round % fixtures.size()));
    for (int edit = 0; edit < 4; ++edit) {
      table.replace(random() % table.size(), random() % 8, random() % 3, damage[random() % damage.size()]);
    }
    for (const char letter : summary_of_table(table)) ASSERT_TRUE(letter >= ' ' && letter <= '~') << table;
  }
}

TEST_F(RealSamples, EveryTableGivesTheExpectedValues) {
  const std::string expected = sample("EXPECTED.tsv");
  for (const std::string& name : samples_of("info__")) {
    const auto line = text::lines(std::string_view(expected).substr(expected.find(name))).front();
    EXPECT_EQ(summary_of_table(sample(name)), text::split(line, '\t').at(2)) << name;
  }
}

TEST_F(RealSamples, ATruncatedTableIsRefusedOrACorrectPrefix) {
  // Past the first few chips, a table only repeats itself.
  for (const std::string& name : samples_of("info__")) expect_truncations_are_safe(sample(name), 1600);
}

}  // namespace
}  // namespace npuward
