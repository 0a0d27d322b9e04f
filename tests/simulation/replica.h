#pragma once

#include "recovery/launcher/launcher_core.h"
#include "tests/simulation/host.h"
#include "tests/simulation/training.h"

namespace npuward::simulation {

// A production launcher core, around a command that hands its ranks over.
class Replica {
 public:
  using LauncherHost = Host<launcher::Core, launcher::Event, launcher::Action>;
  struct Links {
    std::function<void(InstanceStatus&&)> to_agent;
    std::function<void()> on_exit;
    std::function<int()> new_number;  // For pids and ports.
  };
  Replica(Timeline& timeline, Duration skew, Training& training, std::string node,
          const InstanceOrder& first_order, Links links);

  void notify(launcher::Event event) { host_.notify(std::move(event)); }
  // Every rank that has been started and has not died. Standbys are none.
  [[nodiscard]] std::vector<Rank> ranks() const;
  [[nodiscard]] std::size_t ranks_alive() const;
  [[nodiscard]] LauncherHost& host() { return host_; }
  [[nodiscard]] const std::vector<AssignedChip>& chips() const { return chips_; }
  [[nodiscard]] Training& training() const { return training_; }
  void kill_processes();

 private:
  void perform(InstanceStatus& status) const;
  void perform(const launcher::StartCommand& start);
  void perform(const launcher::StartRank& start);
  void perform(const launcher::TellRank& tell);
  void perform(const launcher::Signal& signal);
  void perform(const launcher::Scan& scan);
  void perform(const launcher::Sweep& sweep);
  void perform(const launcher::RenewStore& renew);
  void perform(const launcher::AnswerCaller& answer);
  void perform(const launcher::Exit& exit);
  // These have no effect on the model.
  static void perform(const launcher::AdoptRank& /*adopt*/) {}
  static void perform(const launcher::WriteFiles& /*write*/) {}
  static void perform(const launcher::Track& /*track*/) {}
  static void perform(const launcher::StartStoreHost& /*start*/) {}
  static void perform(const launcher::EmptyStashes& /*empty*/) {}

  Training& training_;
  std::string node_;
  std::string instance_;
  std::vector<AssignedChip> chips_;
  Links links_;
  LauncherHost host_;
  std::shared_ptr<Replica*> self_ = std::make_shared<Replica*>(this);
  std::optional<launcher::Key> command_;
  std::map<launcher::Key, Rank> processes_;
};

}  // namespace npuward::simulation
