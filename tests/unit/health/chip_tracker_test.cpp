#include "health/chip_tracker.h"

#include <gmock/gmock.h>

namespace npuward {
namespace {

using testing::ElementsAre;

constexpr const char* harmless = "80E00209";
constexpr const char* hot = "80E20207";
constexpr const char* needs_reset = "80C98001";
constexpr const char* unlisted = "12345678";

ChipAddress card(int number) { return {CardId{number}, ChipId{0}}; }

// One chip on each card, with these healths. "" is a chip that the table lacks.
ChipReading table(const std::vector<std::string>& healths) {
  ChipReading reading;
  for (int number = 0; const std::string& health : healths) {
    if (!health.empty()) reading.table.push_back({.measured = {.card = CardId{number}, .health = health}});
    ++number;
  }
  return reading;
}

// One chip, whose query was answered.
ChipReading answered(const std::string& health, const std::vector<std::string>& codes) {
  ChipReading reading = table({health});
  ErrorCodes& answer = reading.codes[card(0)];
  answer.severity = severity_of(health);
  for (const std::string& code : codes) answer.codes.push_back({.code = code});
  return reading;
}

// The state, and then each fault as "code=level".
std::string summary(const NodeHealth& node) {
  std::string text(name_of(node.state));
  for (const ChipHealth& chip : node.chips) {
    for (const Fault& fault : chip.faults) text.append(" " + fault.code + "=").append(name_of(fault.level));
  }
  return text;
}

std::string judged(const std::vector<ChipReading>& readings) {
  ChipTracker tracker;
  NodeHealth node;
  for (const ChipReading& reading : readings) node = tracker.judge(reading);
  return summary(node);
}

std::vector<int> logic_ids(const NodeHealth& node) {
  std::vector<int> ids;
  ids.reserve(node.chips.size());
  for (const ChipHealth& chip : node.chips) ids.push_back(static_cast<int>(chip.logic_id));
  return ids;
}

std::vector<int> cards_to_query(const ChipTracker& tracker, const ChipReading& reading) {
  std::vector<int> cards;
  for (const TableChip& chip : tracker.chips_to_query(reading.table)) {
    cards.push_back(static_cast<int>(chip.measured.card));
  }
  return cards;
}

TEST(Classification, AListedCodeHasItsLevelWhateverTheHealth) {
  EXPECT_EQ(judged({answered("Critical", {harmless})}), "Healthy 80E00209=NotHandleFault");
  EXPECT_EQ(judged({answered("Warning", {hot})}), "SubHealthy 80E20207=SubHealthFault");
  EXPECT_EQ(judged({answered("OK", {needs_reset})}), "Unhealthy 80C98001=RestartNPU");
}

TEST(Classification, AnUnlistedCodeFollowsTheHealthAndIsNotHidden) {
  EXPECT_EQ(judged({answered("Warning", {unlisted})}), "Healthy 12345678=NotHandleFault");
  EXPECT_EQ(judged({answered("Critical", {unlisted})}), "Unhealthy 12345678=SeparateNPU");
  EXPECT_EQ(judged({answered("Alarm", {harmless, unlisted})}),
            "Unhealthy 80E00209=NotHandleFault 12345678=SeparateNPU");
}

TEST(Classification, BadHealthWithoutACodeIsTheSameWhetherOrNotTheQueryFailed) {
  for (const auto& [health, verdict] : {std::pair{"OK", "Healthy"},
                                        {"Warning", "SubHealthy =SubHealthFault"},
                                        {"Alarm", "SubHealthy =SubHealthFault"},
                                        {"Critical", "Unhealthy =SeparateNPU"}}) {
    EXPECT_EQ(judged({answered(health, {})}), verdict);
    EXPECT_EQ(judged({table({health})}), verdict);
  }
}

TEST(FailedQuery, KeepsTheLastCodesAndTheirLevels) {
  EXPECT_EQ(judged({answered("Warning", {harmless}), table({"Warning"})}), "Healthy 80E00209=NotHandleFault");
  EXPECT_EQ(judged({answered("Alarm", {needs_reset}), table({"Warning"})}), "Unhealthy 80C98001=RestartNPU");
}

TEST(FailedQuery, StillFollowsTheTable) {
  EXPECT_EQ(judged({answered("Warning", {unlisted}), table({"Alarm"}), table({"Alarm"})}),
            "SubHealthy 12345678=NotHandleFault =SubHealthFault");
  EXPECT_EQ(judged({answered("Alarm", {needs_reset}), table({"OK"})}), "Healthy");
}

TEST(ChipTracker, AQueryThatContradictsTheTableIsBelievedTheSecondTime) {
  ChipReading reading = answered("Alarm", {needs_reset});
  reading.table[0].measured.health = "OK";
  EXPECT_EQ(judged({reading}), "Healthy");
  EXPECT_EQ(judged({reading, reading}), "Unhealthy 80C98001=RestartNPU");
}

TEST(ChipTracker, UnknownHealthIsNoFaultButYieldsToOne) {
  EXPECT_EQ(judged({table({"OK", "UNKNOWN"})}), "Unknown");
  EXPECT_EQ(judged({table({"Critical", "UNKNOWN"})}), "Unhealthy =SeparateNPU");
  EXPECT_EQ(judged({answered("Warning", {hot}), table({"UNKNOWN"})}), "Unknown 80E20207=SubHealthFault");
  EXPECT_FALSE(is_usable(ChipTracker().judge(table({"Warning", "UNKNOWN"})).chips[1]));
}

TEST(ChipTracker, AFailedReadingKeepsRealFaultsAlsoAcrossARestart) {
  NodeHealth before = ChipTracker().judge(answered("Warning", {hot}));
  add_fault(before, LogicId{0}, {.code = needs_reset, .level = FaultLevel::restart_npu, .drill = true});
  const NodeHealth after = ChipTracker(before.chips).unknown({"it hung", "wait"});
  EXPECT_EQ(summary(after), "Unknown 80E20207=SubHealthFault");
  EXPECT_EQ(after.chips[0].level, FaultLevel::sub_health);
}

TEST(VanishedChip, IsAFaultOnlyOnceItStaysGone) {
  const ChipReading all = table({"OK", "OK", "OK"});
  const ChipReading gap = table({"OK", "", "OK"});
  EXPECT_EQ(judged({all, gap, gap}), "Unknown");
  EXPECT_EQ(judged({all, gap, gap, all, gap, gap}), "Unknown");
  EXPECT_EQ(judged({all, gap, gap, gap}), "Unhealthy =SeparateNPU");
  EXPECT_EQ(judged({all, gap, gap, gap, gap, gap}), "Unhealthy =SeparateNPU");
  EXPECT_EQ(judged({all, gap, gap, gap, all}), "Healthy");
}

TEST(VanishedChip, KeepsItsFaultAndEveryIdAcrossARestart) {
  ChipTracker tracker;
  NodeHealth node = tracker.judge(table({"OK", "OK", "OK"}));
  for (int round = 0; round < ChipTracker::absences_to_vanish; ++round) {
    node = tracker.judge(table({"", "OK", "OK"}));
  }
  node = ChipTracker(node.chips).judge(table({"", "OK", "OK"}));
  EXPECT_EQ(node.reason, "chip 0: SeparateNPU, gone from npu-smi's table");
  EXPECT_THAT(logic_ids(node), ElementsAre(0, 1, 2));
}

TEST(ChipIds, TheMappingIsCachedAndOutranksTheTable) {
  ChipTracker tracker;
  ChipReading reading = table({"OK", "OK"});
  reading.table[0].numbers.logic_id = LogicId{9};
  EXPECT_THAT(logic_ids(ChipTracker().judge(reading)), ElementsAre(9, 0));

  EXPECT_TRUE(tracker.needs_mapping(reading.table));
  reading.mapping = {{card(0), {LogicId{1}, PhysicalId{5}}}, {card(1), {LogicId{0}, PhysicalId{3}}}};
  tracker.judge(reading);
  reading.mapping.reset();
  EXPECT_FALSE(tracker.needs_mapping(reading.table));
  const NodeHealth node = tracker.judge(reading);
  EXPECT_THAT(logic_ids(node), ElementsAre(1, 0));
  EXPECT_EQ(node.chips[0].physical_id, PhysicalId{5});
  EXPECT_TRUE(tracker.needs_mapping(table({"OK", "OK", "OK"}).table));
}

TEST(ChipIds, AMissingChipGivesWayWhenTheDriverRenumbers) {
  ChipTracker tracker(ChipTracker().judge(table({"OK", "OK"})).chips);
  ChipReading reading = table({"", "OK"});
  reading.mapping = {{card(1), {.logic_id = LogicId{0}}}};
  EXPECT_THAT(logic_ids(tracker.judge(reading)), ElementsAre(1, 0));
}

TEST(Queries, SickChipsComeFirstAndHealthyOnesTakeTurns) {
  ChipTracker tracker;
  const ChipReading reading = table({"OK", "OK", "OK", "Alarm", "UNKNOWN"});
  EXPECT_THAT(cards_to_query(tracker, reading), ElementsAre(3, 0, 1, 2));
  tracker.judge(reading);
  EXPECT_THAT(cards_to_query(tracker, reading), ElementsAre(3, 1));
  tracker.judge(reading);
  EXPECT_THAT(cards_to_query(tracker, reading), ElementsAre(3, 2));
}

}  // namespace
}  // namespace npuward
