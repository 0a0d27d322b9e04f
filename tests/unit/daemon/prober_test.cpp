// What takes more than one reading, or a short deadline. tests/e2e/test_probe.py has the rest.

#include "daemon/agent/prober.h"

#include <gmock/gmock.h>
#include <sys/ptrace.h>

#include "daemon/io/files.h"
#include "daemon/io/process.h"

namespace npuward {
namespace {

using testing::HasSubstr;

class ProberTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "prober-XXXXXX";
    ASSERT_NE(::mkdtemp(pattern.data()), nullptr);
    folder = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  // The script runs in `folder`, and `table` prints four chips, of which two are sick.
  void set_script(const std::string& script) const {
    const std::string lead = "#!/bin/sh\ncd \"${0%/*}\"\ntable() { cat '" NPUWARD_SOURCE_DIR
                             "/tests/fixtures/npu-smi/two-chips-a-card.txt'; }\n";
    ASSERT_TRUE(replace_file(folder / "npu-smi", lead + script + '\n', 0755));
  }

  Prober make_prober(Duration timeout = 60s) {
    return {loop, {.npu_smi = folder / "npu-smi", .timeout = timeout}, {}};
  }

  NodeHealth read(Prober& prober) {
    NodeHealth result;
    prober.read([&](const NodeHealth& health) {
      result = health;
      loop.stop();
    });
    loop.run();
    return result;
  }

  // Calls `action` from the loop, once the script has written a pid to the file "pid".
  void on_pid(const std::function<void(pid_t)>& action) {
    poll = loop.after(2ms, [this, action] {
      const std::string pid = read_file(folder / "pid").value_or("");
      pid.ends_with('\n') ? action(std::stoi(pid)) : on_pid(action);
    });
  }

  void expect_unkillable_is_never_joined(const std::string& script);

  std::filesystem::path folder;
  EventLoop loop;
  Subscription poll;
};

TEST_F(ProberTest, WithoutNpuSmiOnlyProcessesAreSupervised) {
  Prober prober(loop, {.npu_smi = ""}, {});
  const NodeHealth health = read(prober);
  EXPECT_EQ(health.state, NodeState::healthy);
  EXPECT_THAT(health.reason, HasSubstr("only processes are supervised"));
}

TEST_F(ProberTest, AFailedReadingKeepsTheChipsAndTheCallbackMayStartTheNext) {
  set_script("[ -e broken ] && exit 1; table");
  Prober prober = make_prober();
  const NodeHealth good = read(prober);
  ASSERT_EQ(good.state, NodeState::sub_healthy);
  ASSERT_TRUE(replace_file(folder / "broken", ""));
  NodeHealth bad;
  NodeHealth recovered;
  prober.read([&](const NodeHealth& health) {
    bad = health;
    std::filesystem::remove(folder / "broken");
    prober.read([&](const NodeHealth& next) {
      recovered = next;
      loop.stop();
    });
  });
  loop.run();
  EXPECT_EQ(bad.state, NodeState::unknown);
  EXPECT_EQ(bad.chips, good.chips);
  EXPECT_EQ(recovered, good);
}

TEST_F(ProberTest, AHungToolIsKilledWithItsChildren) {
  set_script("sleep 600 & echo $! > pid; wait");
  Prober prober = make_prober(1s);
  EXPECT_THAT(read(prober).reason, HasSubstr("gave no answer within 1"));
  EXPECT_FALSE(process_start_ticks(std::stoi(read_file(folder / "pid").value())));
}

TEST_F(ProberTest, HungQueriesLeaveTheTablesVerdict) {
  set_script("[ $# -gt 1 ] && exec sleep 600; table");
  Prober prober = make_prober(2s);
  const NodeHealth health = read(prober);
  EXPECT_EQ(health.state, NodeState::sub_healthy);
  EXPECT_EQ(health.chips.size(), 4U);
}

TEST_F(ProberTest, DestroyingTheProberEndsItsChild) {
  set_script("echo $$ > pid; exec sleep 600");
  pid_t child = 0;
  {
    Prober prober = make_prober();
    prober.read([](const NodeHealth&) { FAIL() << "the reading was abandoned"; });
    on_pid([&](pid_t pid) {
      child = pid;
      loop.stop();
    });
    loop.run();
  }
  if (const auto process = Process::open(child)) {
    const Subscription exit = loop.on_readable(process->exit_fd(), [&] { loop.stop(); });
    loop.run();
  }
  EXPECT_FALSE(process_start_ticks(child));
}

// A tracer can hold a killed process on its way out, which is how one that is stuck in a driver looks.
void ProberTest::expect_unkillable_is_never_joined(const std::string& script) {
  set_script("[ -e pid ] && { echo >> later-calls; table; exit; }\n" + script);
  Prober prober = make_prober(1s);
  pid_t held = 0;
  on_pid([&](pid_t pid) { held = ::ptrace(PTRACE_SEIZE, pid, nullptr, PTRACE_O_TRACEEXIT) == 0 ? pid : 0; });
  EXPECT_THAT(read(prober).reason, HasSubstr("gave no answer"));
  if (held == 0 || !process_start_ticks(held)) GTEST_SKIP() << "this kernel will not hold a killed process";

  EXPECT_THAT(read(prober).reason, HasSubstr("process " + std::to_string(held) + " has outlived SIGKILL"));
  EXPECT_FALSE(std::filesystem::exists(folder / "later-calls"));

  ASSERT_EQ(::ptrace(PTRACE_DETACH, held, nullptr, nullptr), 0);
  const Time deadline = loop.now() + 30s;
  while (read(prober).state == NodeState::unknown) ASSERT_LT(loop.now(), deadline);
}

TEST_F(ProberTest, AnUnkillableToolIsNeverJoinedByAnother) {
  expect_unkillable_is_never_joined("echo $$ > pid; exec sleep 600");
}

TEST_F(ProberTest, NorIsAnUnkillableToolBehindAWrapper) {
  expect_unkillable_is_never_joined("sleep 600 & echo $! > pid; wait");
}

}  // namespace
}  // namespace npuward
