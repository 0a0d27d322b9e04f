#pragma once

#include <gmock/gmock.h>

#include "tests/simulation/world.h"

namespace npuward::simulation {

constexpr const char* hot = "80E20207";     // SubHealthFault
constexpr const char* broken = "80818C00";  // SeparateNPU
constexpr const char* upset = "80BB8000";   // RestartRequest
constexpr const char* hbm_error = "80E01801";

// One job, on production cores. On failure it prints the job's events.
class Scenario : public testing::Test {
 protected:
  // Two chips to a node. Returns once the job has trained for a while and its standbys are warm.
  void start(int nodes, int replicas, int npus = 2) {
    world_ = std::make_unique<World>(1, nodes, 2, settings);
    world().submit("job", replicas, npus, policy, script);
    ASSERT_TRUE(world().run_until([&] { return training().step() >= 75; }));
  }
  void allow(std::vector<Rung> rungs) {
    rungs.push_back(Rung::exit);
    policy.recover_strategy = std::move(rungs);
    policy.process_recovery = ProcessRecovery::on;
    script.uses_library = true;
  }
  void TearDown() override {
    if (HasFailure() && world_) std::fputs(world().story().c_str(), stderr);
  }

  World& world() { return *world_; }
  Training& training() { return world().training("job"); }
  const controller::JobRecord& job() { return world().record("job"); }
  Rank rank(int number) { return world().rank("job", number); }

  Reply ask(const Request& request) {
    const auto reply = world().ask(request);
    EXPECT_TRUE(world().run_until([&] { return reply->has_value(); }));
    return reply->value_or(Refused{});
  }
  // Runs until that incident has closed.
  Incident incident(std::size_t number = 1) {
    const auto& incidents = world().history("job").incidents;
    EXPECT_TRUE(world().run_until([&] { return incidents.size() >= number; }));
    return incidents.size() >= number ? incidents[number - 1] : Incident{};
  }
  JobState ending() {
    EXPECT_TRUE(world().run_until([&] { return job().ended.has_value(); }));
    return job().verdict.value_or(controller::Verdict{JobState::unknown}).state;
  }
  bool said(std::string_view reason) {
    return std::ranges::any_of(world().history("job").events,
                               [&](const JobEvent& event) { return event.reason == reason; });
  }
  std::vector<std::string> nodes() {
    std::vector<std::string> names;
    for (const PodView& pod : job().pods) names.push_back(pod.node);
    return names;
  }
  std::vector<int> pids() {
    std::vector<int> all;
    for (const Rank& each : world().ranks("job")) all.push_back(each->pid);
    return all;
  }

  JobPolicy policy{
      .fault_scheduling = FaultScheduling::grace, .fault_retry_times = 3, .all_workers_must_succeed = true};
  controller::Core::Start settings;
  Script script{.steps = 6000};

 private:
  std::unique_ptr<World> world_;
};

}  // namespace npuward::simulation
