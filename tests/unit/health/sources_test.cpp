#include <rapidcheck.h>

#include "health/assessor.h"
#include "health/catalog.h"
#include "health/process_table.h"
#include "health/text.h"
#include "tests/unit/health/samples.h"

namespace npuward {
namespace {

constexpr Time start{1'000'000s};

TEST_F(RealSamples, HccnToolAndItsConf) {
  EXPECT_EQ(parse_link_is_up(sample("hccn-link__up.txt")), true);
  EXPECT_EQ(parse_link_is_up(sample("hccn-link__down.txt")), false);
  EXPECT_FALSE(parse_link_is_up(sample("hccn-error__bad-device-id.txt")).has_value());
  EXPECT_EQ(parse_net_is_reachable(sample("hccn-net_health__success.txt")), true);
  EXPECT_EQ(parse_net_is_reachable(sample("hccn-net_health__fault.txt")), false);
  EXPECT_EQ(parse_net_is_reachable(sample("hccn-net_health__socket-failed.txt")), false);
  EXPECT_FALSE(parse_net_is_reachable(sample("hccn-net_health__init.txt")).has_value());
  EXPECT_EQ(parse_link_downs(sample("hccn-link_stat__device-prefix.txt"), 24h), 1);
  EXPECT_EQ(parse_link_downs(sample("hccn-link_stat__ends-down.txt"), 24h), 2);
  EXPECT_EQ(parse_link_downs(sample("hccn-link_stat__ends-down.txt"), 10min), 0);
  EXPECT_EQ(parse_hccn_conf(sample("hccn-conf__8ports.txt")).at(PhysicalId{7}), PortConf{"10.20.11.18"});
  EXPECT_TRUE(parse_hccn_conf(sample("hccn-conf__gateway-fragment.txt")).at({}).has_detect_address);
}

TEST_F(RealSamples, CountersResetsAndProcesses) {
  for (const auto& name : samples_of("ecc__")) EXPECT_EQ(parse_ecc(sample(name)).value().at({}), EccCounts{});
  EXPECT_EQ(parse_hccs_lanes(sample("hccs__910B2__ok.txt")), 28);
  EXPECT_TRUE(reset_succeeded(sample("reset__950__in-band-ok.txt")));
  const std::map<std::string, int> first_busy{{"310P3__25.0.rc1.1__duo", 6},
                                              {"910B2C__23.0.2.1__trailing-space", 0},
                                              {"910B4__noversion__warning-wide", 0},
                                              {"910__24.1.RC2__warning-name-masked", 0},
                                              {"950PR__25.7.rc1.6", 0},
                                              {"A3__25.2.0__process-on-chip1", 1}};
  for (const auto& [name, card] : first_busy) {
    EXPECT_TRUE(parse_busy_cards(sample("info__" + name + ".txt")).value().contains(CardId{card})) << name;
  }
  for (const auto& name : samples_of("info__")) {
    const std::string output = sample(name);
    // Two of the samples stop before the table's last rule.
    const bool is_whole = text::contains(output, "Process id") && text::lines(output).back().starts_with('+');
    EXPECT_EQ(parse_busy_cards(output).has_value(), is_whole) << name;
  }
}

TEST(HccnConf, APortMayHaveOnlyAnIpv6Address) {
  const auto ports =
      parse_hccn_conf("address_0=192.0.2.1\nIPv6address_0=2001:db8::1\nIPv6address_1=2001:db8::2\n");
  EXPECT_EQ(ports, (HccnConf{{PhysicalId{0}, {"192.0.2.1"}}, {PhysicalId{1}, {"2001:db8::2"}}}));
}

TEST(Assessor, EachSourceNamesAChipInItsOwnNumbering) {
  std::vector<ChipHealth> chips;
  for (int index = 0; index < 3; ++index) {
    chips.push_back({.card = CardId{index},
                     .logic_id = LogicId{(index + 1) % 3},
                     .physical_id = PhysicalId{(index + 2) % 3},
                     .health = "OK"});
  }
  Assessor assessor({}, chips, {});
  assessor.on_evidence(start, *parse_device_event("event 0 80E20207 1 1"));
  assessor.on_evidence(start, PortReading{.port = PhysicalId{0}, .link_up = false});
  for (const int lanes : {28, 27, 27}) assessor.on_evidence(start, LanesReading{{CardId{0}}, lanes});
  chips = assessor.assess(start).chips;
  EXPECT_TRUE(text::contains(chips[0].faults.at(0).meaning, "HCCS lanes"));
  EXPECT_EQ(chips[1].faults.at(0).code, link_down_code);
  EXPECT_EQ(chips[2].faults.at(0).code, "80E20207");
}

TEST(SourcesProperty, ATruncatedAnswerIsRefusedOrRight) {
  rc::detail::TestParams seeded;
  seeded.seed = 1;
  const auto property = [] {
    const auto cut = [](const std::string& whole) {
      return whole.substr(0, *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, whole.size() + 1)));
    };
    const auto count = *rc::gen::inRange(0, 1'000'000);
    const auto ecc = parse_ecc(cut(fmt::format("HBM Single Bit Aggregate Total Err Cnt : {}\n", count)));
    RC_ASSERT(static_cast<bool>(!ecc || ecc->at({}).corrected == count));
    RC_ASSERT(parse_hccs_lanes(cut("hccs link lane list : [1111 1101 ]\n")).value_or(7) == 7);
    RC_ASSERT(parse_link_is_up(cut("link status: UP\n")).value_or(true));
    RC_ASSERT(parse_net_is_reachable(cut("net health status: Success\n")).value_or(true));
    RC_ASSERT(parse_link_downs(
                  cut("current time : Mon Jan  5 12:00:59 2026\nMon Jan  5 11:00:00 2026 LINK DOWN\n"), 10min)
                  .value_or(0) == 0);
    const auto busy = parse_busy_cards(cut("| NPU | Process id |\n+===+\n| 12 0 | 7 |\n+===+\n"));
    RC_ASSERT(static_cast<bool>(!busy || busy->contains(CardId{12})));
    const auto event = parse_device_event(cut("event 3 80E20207 1 1 hot"));
    RC_ASSERT(static_cast<bool>(!event || event->fault.code == "80E20207"));
    RC_ASSERT(!parse_kernel_record(cut("12,1,1,-;written by a user")));
    RC_ASSERT(parse_hccn_conf(cut("#address_0=192.0.2.1\r\nnetdetect_0=192.0.2.9\r\n")).empty());
  };
  EXPECT_TRUE(rc::detail::checkTestable(property, rc::detail::TestMetadata{}, seeded)
                  .is<rc::detail::SuccessResult>());
}

class Rules : public testing::Test {
 protected:
  ChipHealth after(Duration wait, const std::vector<std::string>& codes) {
    ChipHealth chip{.health = "OK"};
    for (const auto& code : codes) chip.faults.push_back(*look_up_fault(code));
    escalation.apply(now += wait, rules, true, chip);
    return judge_node({chip}).chips[0];
  }

  Time now = start;
  FaultRules rules = shipped_fault_rules();
  Escalation escalation;
};

TEST_F(Rules, OnlyLongLinkDownsCountAndFiveIsolateForTwoDays) {
  for (int episode = 0; episode < 5; ++episode) {
    after(1s, {"81078603"});
    EXPECT_FALSE(after(19s, {"81078603"}).network_unhealthy);
    EXPECT_FALSE(after(0s, {}).level);
  }
  for (int episode = 1; episode <= 5; ++episode) {
    after(1s, {"81078603"});
    EXPECT_EQ(after(21s, {"81078603"}).level,
              episode < 5 ? FaultLevel::not_handle : FaultLevel::manually_separate_npu);
    after(0s, {});
    EXPECT_TRUE(after(59s, {}).network_unhealthy);
    EXPECT_FALSE(after(2s, {}).network_unhealthy);
  }
  EXPECT_TRUE(after(47h, {}).level);
  EXPECT_FALSE(after(1h, {}).level);
}

TEST_F(Rules, OneLongEpisodeCountsOnceAndOldOnesAreForgotten) {
  after(0s, {"80E01801"});
  EXPECT_EQ(after(1h, {"80E01801"}).level, FaultLevel::restart_business);
  after(0s, {});
  EXPECT_EQ(after(24h, {"80E01801"}).level, FaultLevel::restart_business);
}

TEST_F(Rules, AHarmlessCodeIsWorseSoonAfterALinkDown) {
  after(0s, {"81078603"});
  after(1s, {});
  EXPECT_EQ(after(1min, {"8C1F8609"}).level, FaultLevel::sub_health);
  EXPECT_EQ(after(5min, {"8C1F860B"}).level, FaultLevel::not_handle);
}

TEST(Trends, HeatMustLastAndThenCoolWellBelowItsLimit) {
  Trends trends;
  Time now = start;
  const auto is_hot_after = [&](int celsius) {
    trends.on_temperature(now += 1min, {}, celsius);
    return trends.hot;
  };
  for (const int celsius : {99, 90, 99}) EXPECT_FALSE(is_hot_after(celsius));
  for (const int celsius : {99, 90, 90, 80}) EXPECT_TRUE(is_hot_after(celsius));
  EXPECT_FALSE(is_hot_after(80));
}

TEST(EventCodes, AStaleReadingUndoesNoEventButALostRecoveryEnds) {
  const Fault hot = *look_up_fault("80E20207");
  EventCodes codes;
  const auto count_after_reading = [&](Duration at, std::vector<Fault> polled) {
    codes.on_reading(start + at, polled);
    codes.apply(start + at, polled);
    return polled.size();
  };
  codes.on_event(start, {.assertion = Assertion::recovered, .fault = hot});
  EXPECT_EQ(count_after_reading(1s, {hot}), 0);
  codes.on_event(start + 2s, {.fault = hot});
  EXPECT_EQ(count_after_reading(3s, {}), 1);
  EXPECT_EQ(count_after_reading(3min, {}), 0);
}

TEST(DiskCheck, NamesAStaleReadOnlyOrFullDisk) {
  const auto meaning = [](const ToolOutcome& outcome) {
    return judge_check(DiskCheck{.path = "/d"}, outcome).fault.value_or(Fault{}).meaning;
  };
  EXPECT_EQ(meaning({.end = ToolOutcome::End::blocked}), "disk /d does not answer; its mount may be stale");
  EXPECT_EQ(meaning({.output = "space 900 1 0\n"}), "disk /d is read-only");
  EXPECT_EQ(meaning({.output = "space 900 0 1\n"}), "disk /d has no free inodes");
  EXPECT_EQ(meaning({.output = "space 900 1 1\n"}), "");
}

}  // namespace
}  // namespace npuward
