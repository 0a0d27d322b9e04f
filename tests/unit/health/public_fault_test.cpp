#include "health/public_fault.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "config/fault_rules.h"

namespace npuward {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string message(std::string_view keys, std::string_view devices = R"("deviceIds": [5])") {
  return fmt::format(R"({{"faults": [{{{}, "influence": [{{"nodeName": "n", {}}}]}}]}})", keys, devices);
}

constexpr std::string_view harmless = R"("faultId": "f", "assertion": "occur", "faultCode": "100001011")";

Result<PublicFault> first_of(const std::string& text, std::optional<FaultLevel> level = {}) {
  PublicFault fault;
  return read_yaml(text, "file", [&](const auto& all) { fault = read_public_faults(all[0], level).at(0); })
      .map([&] { return fault; });
}

TEST(PublicFault, NamesChipsByTheirPhysicalIds) {
  const PublicFault fault = first_of(message(harmless)).value();
  const ChipHealth meant{.logic_id = LogicId{4}, .physical_id = PhysicalId{5}};
  const ChipHealth other{.logic_id = LogicId{5}, .physical_id = PhysicalId{6}};
  EXPECT_THAT(locate(fault, {meant, other}).value().chips, ElementsAre(LogicId{4}));
  EXPECT_THAT(locate(fault, {other}).error(), HasSubstr("no chip with the physical id 5"));
}

TEST(PublicFault, TheLevelGivenForUnlistedCodesLeavesTheOthersAlone) {
  const auto level_of = [](std::string_view keys) {
    return first_of(message(keys), FaultLevel::separate_npu).value().outside.fault.level;
  };
  EXPECT_EQ(level_of(harmless), FaultLevel::not_handle);
  EXPECT_EQ(level_of(R"("faultId": "f", "assertion": "occur", "faultCode": "999999999")"),
            FaultLevel::separate_npu);
}

TEST(PublicFault, ASlipNeverWidensItToTheWholeNode) {
  EXPECT_THAT(first_of(message(harmless, R"("deviceId": [5])")).error(), HasSubstr("deviceIds"));
  EXPECT_THAT(first_of(message(R"("faultId": "", "assertion": "recover")")).error(), HasSubstr("faultId"));
}

TEST(PublicFault, MayComeInItsConfigMap) {
  const std::string wrapper = "kind: ConfigMap\ndata:\n  PublicFault: |\n    ";
  EXPECT_EQ(first_of(wrapper + message(harmless)).value().outside.fault.code, "100001011");
  EXPECT_THAT(first_of(wrapper + "{}").error(), HasSubstr("file:3: data.PublicFault"));
}

// A file may be read while it is being written.
TEST(JsonFilesProperty, AWholeFileIsReadRightlyAndATruncatedOneIsRefused) {
  rc::detail::TestParams seeded;
  seeded.seed = 1;
  const auto property = [] {
    const auto cut = [](const std::string& whole) {
      return whole.substr(0, *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, whole.size())));
    };
    RC_ASSERT(!first_of(cut(message(harmless))).has_value());
    FaultRules rules;
    const auto loads = [&](const std::string& text, void (*read)(const Field&, FaultRules&)) {
      return read_yaml(text, "file", [&](const auto& all) { read(all[0], rules); }).has_value();
    };
    const auto code = *rc::gen::nonZero<CodeValue>();
    const std::string levels = fmt::format(R"({{"SeparateNPUCodes": ["{:x}"]}})", code);
    const std::string durations =
        fmt::format(R"({{"FaultDuration": [{{"EventId": ["{:X}"], "FaultTimeout": 5, "RecoverTimeout": 9, )"
                    R"("FaultHandling": "SeparateNPU"}}]}})",
                    code);
    RC_ASSERT(!loads(cut(levels), read_fault_codes) && !loads(cut(durations), read_fault_customization));
    RC_ASSERT(loads(levels, read_fault_codes) && loads(durations, read_fault_customization));
    RC_ASSERT(rules.levels.contains(code) && rules.duration.contains(code));
  };
  EXPECT_TRUE(rc::detail::checkTestable(property, rc::detail::TestMetadata{}, seeded)
                  .is<rc::detail::SuccessResult>());
}

}  // namespace
}  // namespace npuward
