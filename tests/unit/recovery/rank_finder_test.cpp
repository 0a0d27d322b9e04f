#include "recovery/launcher/rank_finder.h"

#include <gmock/gmock.h>

#include <sstream>

namespace npuward::launcher {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class RankFinder : public testing::Test {
 protected:
  // Pids count from 1, and the launcher is 0. A process inherits its parent's rank variables.
  ProcessInfo& add(int parent, const std::string& command_line, const std::string& rank = "") {
    ProcessInfo process{
        .pid = static_cast<int>(processes_.size()) + 1, .parent = parent, .rank = "0", .local_rank = "0,1"};
    std::istringstream words(command_line);
    for (std::string word; words >> word;) process.arguments.push_back(word);
    process.program = process.arguments.front();
    if (parent > 0)
      std::tie(process.rank, process.local_rank) =
          std::tie(processes_[parent - 1].rank, processes_[parent - 1].local_rank);
    if (!rank.empty()) process.rank = process.local_rank = rank;
    return processes_.emplace_back(process);
  }
  void add_spawned(int parent, const std::string& name) {
    ProcessInfo& child = add(parent, "python3 -c");
    child.arguments.emplace_back("from multiprocessing.spawn import spawn_main; spawn_main()");
    child.name = name;
  }
  std::vector<int> ranks() {
    std::vector<int> pids;
    for (const Finding& finding : find_ranks(processes_, {{"RANK", "0"}, {"LOCAL_RANK", "0,1"}})) {
      if (!finding.is_inner_launcher) pids.push_back(finding.process->pid);
    }
    return pids;
  }

 private:
  std::vector<ProcessInfo> processes_;
};

TEST_F(RankFinder, SkipsTheShellTeeTorchrunAndDataLoaders) {
  add(0, "bash train.sh");
  add(1, "python3 /usr/bin/torchrun train.py");
  add(1, "tee log").reads_pipe = true;
  add(2, "python3 -u train.py", "0");
  add(2, "python3 -u train.py", "1");
  add(4, "python3 -u train.py");
  EXPECT_THAT(ranks(), ElementsAre(4, 5));
}

TEST_F(RankFinder, FindsNoneWhileTorchrunIsStillImporting) {
  add(0, "bash train.sh").handles_sigterm = true;
  add(1, "python3 -W ignore -m torch.distributed.run train.py");
  EXPECT_THAT(ranks(), IsEmpty());
}

TEST_F(RankFinder, KeepsEveryCandidateWhenNoneIsCertain) {
  add(0, "bash train.sh");
  add(1, "python3 monitor.py");
  add(1, "python3 train.py --rank 0");
  add(1, "python3 train.py --rank 1");
  EXPECT_THAT(ranks(), ElementsAre(2, 3, 4));
}

TEST_F(RankFinder, PrefersRanksWithTheirOwnVariablesToAMonitor) {
  add(0, "bash train.sh");
  add(1, "python3 monitor.py");
  add(1, "python3 train.py", "0");
  add(1, "python3 train.py", "1");
  EXPECT_THAT(ranks(), ElementsAre(3, 4));
}

TEST_F(RankFinder, KeepsARank0WhoseVariablesAreTheCommandsOwn) {
  add(0, "bash train.sh");
  add(1, "python3 monitor.py");
  add(1, "python3 train.py");
  add(1, "python3 train.py").rank = "1";
  EXPECT_THAT(ranks(), ElementsAre(3, 4));
}

TEST_F(RankFinder, ARankThatSetsItsOwnVariablesIsNoLauncherOfItsHelpers) {
  add(0, "python3 train.py").handles_sigterm = true;
  add(1, "python3 -m wandb", "0");
  add(1, "python3 compile_worker.py", "0");
  EXPECT_THAT(ranks(), ElementsAre(1));
}

TEST_F(RankFinder, TakesForkedChildrenWithHandlersForRanks) {
  add(0, "python3 main.py");
  add(1, "python3 main.py").handles_sigterm = true;
  add(1, "python3 main.py").handles_sigterm = true;
  EXPECT_THAT(ranks(), ElementsAre(2, 3));
}

TEST_F(RankFinder, SkipsAPythonFilterInThePipeline) {
  add(0, "bash train.sh");
  add(1, "python3 train.py");
  add(1, "python3 filter.py").reads_pipe = true;
  EXPECT_THAT(ranks(), ElementsAre(2));
}

TEST_F(RankFinder, SeesThroughAHomeMadeLauncher) {
  add(0, "python3 launch.py");
  add(1, "bash rank.sh", "0");
  add(2, "python3 train.py");
  EXPECT_THAT(ranks(), ElementsAre(3));
}

TEST_F(RankFinder, TakesSpawnedChildrenForRanksButNotSpawnedLoaders) {
  add(0, "python3 main.py");
  add(1, "python3 -c").arguments.emplace_back("from multiprocessing.resource_tracker import main");
  add_spawned(1, "python3");
  add_spawned(3, "pt_data_worker");
  EXPECT_THAT(ranks(), ElementsAre(3));
}

TEST_F(RankFinder, FallsBackToOtherProgramsAndThenToAShellWithATrap) {
  add(0, "bash train.sh").handles_sigterm = true;
  add(1, "sleep 1");
  EXPECT_THAT(ranks(), ElementsAre(1));
  add(1, "trainer --fast");
  add(3, "trainer --loader");
  EXPECT_THAT(ranks(), ElementsAre(3));
}

}  // namespace
}  // namespace npuward::launcher
