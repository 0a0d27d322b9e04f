#include "daemon/agent/pod_stopper.h"

#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>

#include "config/text.h"
#include "daemon/io/files.h"
#include "daemon/io/inspect_process.h"
#include "daemon/io/process.h"
#include "recovery/kube/pod_stop.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

// Reports go out at least once a second.
constexpr int reports_before_expiry = 15;
constexpr std::size_t most_pods = 1024;

kube::PodStop::Containers inspect_pod(const std::string& uid) {
  kube::PodStop::Containers containers;
  std::map<fs::path, std::string> by_mount_namespace;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; !error && entry != end; entry.increment(error)) {
    const auto pid = parse_integer(entry->path().filename().string(), 1, INT_MAX);
    std::error_code has_gone;
    const fs::path mounts = pid ? fs::read_symlink(entry->path() / "ns/mnt", has_gone) : "";
    if (mounts.empty()) continue;
    // A process that exits meanwhile shows no mounts, and must not speak for the others.
    const bool is_known = by_mount_namespace.contains(mounts);
    const std::string name = is_known ? by_mount_namespace.at(mounts) : container_of(*pid, uid);
    if (!is_known && process_start_ticks(*pid)) by_mount_namespace[mounts] = name;
    if (name.empty()) continue;
    if (auto process = inspect_process(*pid)) containers[name].push_back(std::move(*process));
  }
  for (auto& [name, processes] : containers)
    std::ranges::sort(processes, {},
                      [](const auto& process) { return std::pair(process.start_ticks, process.pid); });
  return containers;
}

std::optional<launcher::ExitStatus> status_of(const Process& process) {
  const auto status = process.peek_status();
  if (!status) return std::nullopt;
  return launcher::ExitStatus{WIFEXITED(*status) ? WEXITSTATUS(*status) : 0,
                              WIFSIGNALED(*status) ? WTERMSIG(*status) : 0, describe_exit(*status)};
}

}  // namespace

std::string container_of(int pid, const std::string& pod_uid) {
  return kube::container_in(read_file(process_folder(pid) / "mountinfo").value_or(""), pod_uid);
}

struct PodStopper::Stopping {
  struct Tracked {
    Process process;
    Subscription exit;
  };
  std::optional<kube::PodStop> stop;  // Absent while its processes are being looked for.
  std::map<int, Tracked> tracked;
  Subscription expiry;
};

PodStopper::PodStopper(EventLoop& loop, std::function<void(PodStopping)> report)
    : loop_(loop), report_(std::move(report)), inspector_(loop) {}
PodStopper::~PodStopper() = default;

void PodStopper::obey(const StopPod& order) {
  if (order.agent_life != last_report_.life ||
      order.agent_sequence < last_report_.sequence - reports_before_expiry)
    return;
  const std::string& uid = order.uid;
  if (!pods_.contains(uid)) {
    if (pods_.size() >= most_pods) return;
    begin(order);
  }
  pods_.at(uid)->expiry = loop_.after(order.lasts, [this, uid] {
    if (auto& stop = pods_.at(uid)->stop) stop->let_go();
    flush(uid);
    pods_.erase(uid);
  });
  flush(uid);
}

void PodStopper::begin(const StopPod& order) {
  pods_[order.uid] = std::make_unique<Stopping>();
  inspector_.run([uid = order.uid] { return inspect_pod(uid); },
                 [this, order](const kube::PodStop::Containers& containers) {
                   const auto pod = pods_.find(order.uid);
                   if (pod == pods_.end() || pod->second->stop) return;
                   const std::size_t ranks =
                       pod->second->stop.emplace(loop_.now(), order, containers).status().stops.size();
                   spdlog::info("pod {} is to be evicted; telling {} rank(s) to save", order.uid, ranks);
                   track(order.uid);
                   flush(order.uid);
                 });
}

void PodStopper::track(const std::string& uid) {
  Stopping& pod = *pods_.at(uid);
  for (const launcher::ProcessInfo& info : pod.stop->processes()) {
    auto process = Process::open(info.pid);
    if (!process || process_start_ticks(info.pid) != info.start_ticks) {
      pod.stop->on_exit(loop_.now(), info.pid, std::nullopt);
      continue;
    }
    Subscription exit = loop_.on_readable(process->exit_fd(), [this, &pod, uid, pid = info.pid] {
      const auto ended = pod.tracked.extract(pid);
      if (!ended) return;
      pod.stop->on_exit(loop_.now(), pid, status_of(ended.mapped().process));
      flush(uid);
    });
    pod.tracked.emplace(info.pid, Stopping::Tracked{std::move(*process), std::move(exit)});
  }
}

void PodStopper::flush(const std::string& uid) {
  Stopping& pod = *pods_.at(uid);
  if (!pod.stop) return;
  for (const auto& [pid, number] : pod.stop->take_signals()) {
    if (pod.tracked.contains(pid)) pod.tracked.at(pid).process.signal(number);
  }
  report_(pod.stop->status());
}

}  // namespace npuward
