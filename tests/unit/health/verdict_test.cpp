#include "health/verdict.h"

#include "health/catalog.h"
#include "health/text.h"
#include "tests/unit/health/samples.h"

namespace npuward {
namespace {

NodeHealth two_healthy_chips() {
  return judge_node({{.health = "OK"}, {.card = CardId{1}, .logic_id = LogicId{1}, .health = "OK"}});
}

TEST(Catalog, ForgivesHowACodeIsTyped) {
  EXPECT_EQ(parse_fault_code(" 0x80e20207 "), "80E20207");
  EXPECT_EQ(parse_fault_code("20000002"), "020000002");
  EXPECT_EQ(parse_fault_code("abc"), "00000ABC");
  for (const char* bad : {"", "0x", "0", "hot", "-1", "80E2 0207", "11112222333344445"}) {
    EXPECT_FALSE(parse_fault_code(bad)) << bad;
  }
}

TEST(Catalog, EveryLineOfTheDataFileIsFound) {
  const std::string catalog = content_of(NPUWARD_SOURCE_DIR "/health/catalog.tsv");
  int codes = 0;
  for (const std::string_view line : text::lines(catalog)) {
    if (line.starts_with('#')) continue;
    const auto fields = text::split(line, '\t');
    const Fault fault = look_up_fault(fields.at(0)).value_or(Fault{});
    EXPECT_EQ(fault.code, fields.at(0));
    EXPECT_EQ(name_of(fault.level), fields.at(1)) << line;
    ++codes;
  }
  EXPECT_EQ(codes, 802);
  EXPECT_FALSE(look_up_fault("12345678"));
}

TEST(Verdict, AnAddedFaultUpdatesTheChipAndTheNode) {
  NodeHealth node = two_healthy_chips();
  EXPECT_EQ(node.reason, "all 2 chips are healthy");
  Fault hot = look_up_fault("80E20207").value_or(Fault{});
  hot.drill = true;
  add_fault(node, LogicId{1}, hot);
  add_fault(node, LogicId{1}, hot);
  EXPECT_EQ(node.state, NodeState::sub_healthy);
  EXPECT_EQ(node.reason, "chip 1: 80E20207 SubHealthFault, SoC is running hot (drill)");
  EXPECT_TRUE(is_usable(node.chips[1]));

  add_fault(node, LogicId{0}, {.code = "ABCD0001", .level = FaultLevel::pre_separate_npu});
  EXPECT_EQ(node.state, NodeState::unhealthy);
  EXPECT_EQ(node.reason, "chip 0: ABCD0001 PreSeparateNPU; 1 more fault");
  EXPECT_FALSE(is_usable(node.chips[0]));
}

TEST(Verdict, AnAddedFaultLeavesAnUnknownNodeUnknown) {
  NodeHealth node = two_healthy_chips();
  node.state = NodeState::unknown;
  add_fault(node, LogicId{1}, {.level = FaultLevel::sub_health});
  EXPECT_EQ(node.state, NodeState::unknown);
  EXPECT_EQ(node.chips[1].level, FaultLevel::sub_health);
}

}  // namespace
}  // namespace npuward
