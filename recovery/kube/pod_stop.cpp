#include "recovery/kube/pod_stop.h"

#include <algorithm>
#include <csignal>
#include <sstream>

#include "recovery/launcher/rank_finder.h"

namespace npuward::kube {

std::string container_in(std::string_view mountinfo, const std::string& pod_uid) {
  const std::string folder = '/' + pod_uid + "/containers/";
  std::istringstream lines{std::string(mountinfo)};
  for (std::string id, parent, device, root, rest;
       lines >> id >> parent >> device >> root && std::getline(lines, rest);) {
    const std::size_t found = root.find(folder);
    if (found == std::string::npos) continue;
    const std::size_t name = found + folder.size();
    return root.substr(name, root.find('/', name) - name);
  }
  return "";
}

PodStop::PodStop(Time now, const StopPod& order, const Containers& containers)
    : began_(now), uid_(order.uid), signal_(order.signal) {
  for (const std::string& name : order.containers) {
    if (containers.contains(name)) add_container(containers.at(name));
  }
  needs_kubelet_ |= processes_.empty();
}

void PodStop::add_container(const std::vector<launcher::ProcessInfo>& processes) {
  const launcher::ProcessInfo& first = processes.front();
  auto ranks = launcher::find_ranks(processes, {{"RANK", first.rank}, {"LOCAL_RANK", first.local_rank}});
  const auto is_first = [&](const launcher::Finding& finding) { return finding.process == &first; };
  const auto own_role = std::ranges::find_if(ranks, is_first);
  const bool first_is_launcher = own_role != ranks.end() && own_role->is_inner_launcher;
  std::erase_if(ranks, [](const launcher::Finding& finding) { return finding.is_inner_launcher; });
  // Then an earlier run of the agent has signalled them, and a second signal could cut a save short.
  const bool is_under_way = first.suspended;
  if (!is_under_way && (ranks.empty() || std::ranges::any_of(ranks, is_first))) {
    needs_kubelet_ = true;
    return;
  }
  processes_.push_back(first);
  // The ranks may need torchrun's store until they have saved.
  const bool waits = first_is_launcher && !is_under_way;
  (waits ? held_later_ : held_).push_back(first.pid);
  if (!waits) signals_.push_back({first.pid, SIGSTOP});
  std::erase_if(ranks, is_first);
  for (const launcher::Finding& finding : ranks) {
    const launcher::ProcessInfo& process = *finding.process;
    const RankStop stop{.rank = finding.rank.value_or(static_cast<int>(ranks_.size())),
                        .pid = process.pid,
                        .outcome = SaveOutcome::killed,
                        .exit = "SIGKILL"};
    ranks_[process.pid] = {stop, process.handles_sigterm};
    processes_.push_back(process);
    if (!is_under_way) signals_.push_back({process.pid, signal_});
  }
}

bool PodStop::have_ranks_ended() const {
  return std::ranges::all_of(ranks_, [](const auto& entry) { return entry.second.has_ended; });
}

void PodStop::on_exit(Time now, int pid, const std::optional<launcher::ExitStatus>& status) {
  std::erase(held_, pid);
  std::erase(held_later_, pid);
  if (!ranks_.contains(pid)) return;
  Rank& rank = ranks_.at(pid);
  const bool is_orderly =
      status ? status->is_success() || status->code == 128 + signal_ : rank.handles_signal;
  rank.has_ended = true;
  rank.stop.outcome = is_orderly ? SaveOutcome::saved : SaveOutcome::not_saved;
  rank.stop.exit = status ? status->text : "";
  rank.stop.signal_to_exit = now - began_;
  if (!have_ranks_ended()) return;
  for (const int launcher : std::exchange(held_later_, {})) {
    signals_.push_back({launcher, SIGSTOP});
    held_.push_back(launcher);
  }
}

// An exit that we asked for is not success, so a container whose ranks have gone fails.
void PodStop::let_go() {
  for (const int pid : std::exchange(held_, {}))
    signals_.push_back({pid, have_ranks_ended() ? SIGKILL : SIGCONT});
}

PodStopping PodStop::status() const {
  const PodProgress at_last = needs_kubelet_ ? PodProgress::left_to_kubelet : PodProgress::ranks_ended;
  PodStopping status{uid_, have_ranks_ended() ? at_last : PodProgress::saving};
  for (const auto& [pid, rank] : ranks_) status.stops.push_back(rank.stop);
  return status;
}

}  // namespace npuward::kube
