#pragma once

// Holds what npuward does against what really happened, and throws Violation at the event that breaks a rule.
// What only the ranks can see is checked in training.cpp.

#include "recovery/controller/controller_core.h"
#include "tests/simulation/training.h"

namespace npuward::simulation {

class Referee {
 public:
  Referee(const Timeline& timeline, const controller::Core::Start& settings)
      : timeline_(timeline), settings_(settings) {}

  // Every harm is told to it, so it can also judge who was disturbed and who was charged.
  bool knows_every_harm = false;
  bool replays_recordings = false;

  // What really happened.
  void on_job_fault(const std::string& job);
  void on_cancel(const std::string& job) { jobs_[job].last_harm = Time::max(); }
  // Until then, a job there may be disturbed. `looks_like_a_bug`: and be charged once.
  void on_node_harm(const std::string& node, Time until, bool looks_like_a_bug = false);
  void on_node_harm_ended(const std::string& node);
  void on_step(const std::string& job, const controller::JobRecord& stored, const Training& training);

  // What npuward saw and did.
  void on_controller_start();
  void on_controller_event(const controller::Event& event);
  void on_persist(const controller::JobRecord& job);
  void on_store(const controller::StoredRecord& before, const controller::Persist& persist,
                const Training* training);
  void on_order(const InstanceOrder& order, const controller::JobRecord& stored) const;
  void on_answer(const Request& request, const Principal& principal, const Reply& reply,
                 const controller::JobRecord& stored) const;
  void on_recording(const controller::Recording& recording) const;
  void on_fence_command(const std::string& node, const std::map<std::string, Training>& trainings);
  void on_signal(const std::string& job, const Rank& rank);
  static void on_report(const NodeReport& report, const std::optional<NodeHealth>& probed,
                        const NodeHealth& last_known);

  // Once the faults have stopped and the job has had its time.
  void check_settled(const controller::JobRecord& job, const Training& training);

 private:
  struct NodeTruth {
    int harms_under_way = 0;
    Time harmed_until;
    // As the present controller has been told.
    Stamp newest;
    Time last_report;
    Time known_until;  // When its health last turned Unknown.
    bool hung_up = false;
    bool has_seemed_lost = false;
    int operators_fences = 0;
  };
  struct JobTruth {
    int own_faults = 0;
    Time last_harm;
    // Since the group of this generation came up whole, it has been on these nodes.
    int calm_generation = 1;
    Time calm_since = Time{} + 1s;
    std::set<std::string> nodes;
    // Of the present controller's writes.
    std::optional<int> instances_made;
    Time last_write;
    Time write_acknowledged;
    std::set<int> closed_incidents;
  };

  void on_node_report(const controller::NodeReported& reported);
  [[nodiscard]] bool may_be_disturbed(const JobTruth& job);
  [[nodiscard]] bool is_heard(const std::string& node);
  void count_eviction(const std::string& node);

  void check_training_outlives_us(const controller::JobRecord& before, const controller::JobRecord& job);
  void check_one_charge(const controller::JobRecord& job);
  void check_breaker_holds(const controller::JobRecord& before, const controller::JobRecord& job);
  void check_all_is_explained(const controller::JobRecord& job, const std::vector<Incident>& closed);

  const Timeline& timeline_;
  const controller::Core::Start& settings_;
  std::map<std::string, NodeTruth> nodes_;
  std::map<std::string, JobTruth> jobs_;
  int bug_like_harms_ = 0;
  std::set<std::string> evicted_;  // By the present controller.
  bool breaker_was_set_ = false;
};

}  // namespace npuward::simulation
