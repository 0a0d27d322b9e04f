#include "daemon/agent/launchers.h"

#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "daemon/agent/container.h"
#include "daemon/agent/pod_launcher.h"
#include "daemon/agent/volumes.h"
#include "daemon/io/cgroup.h"
#include "daemon/io/files.h"
#include "daemon/io/unix_socket.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t newcomer_limit = 256;
constexpr std::size_t largest_status = std::size_t{512} * 1024;
constexpr Duration clearing_interval = 20ms;
constexpr Duration pod_call_timeout = 30s;

pid_t parent_of(pid_t pid) {
  const auto stat = process_stat(pid);
  return stat.size() > 4 ? std::stoi(stat[4]) : 0;
}

// A launcher runs as its job's user, and must not make the node's report too large to send.
Result<InstanceStatus> read_status(std::string_view bytes) {
  auto status = decode<InstanceStatus>(bytes);
  if (!status || bytes.size() <= largest_status) return status;
  status->preludes.clear();
  for (Failure& failure : status->failures) failure.evidence.clear();
  for (RankStatus& rank : status->ranks) {
    if (rank.standstill) rank.standstill->stack.clear();
  }
  return encode(*status).size() <= largest_status ? status : fail("too large");
}

bool has_stopped_for_shutdown(const InstanceStatus& status) {
  return status.phase == InstancePhase::stopped &&
         std::ranges::count(status.failures, FailureKind::shutdown, &Failure::kind) > 0;
}

std::string describe_end(const Process& keeper) {
  auto status = keeper.reap();
  if (!status) status = keeper.peek_status();
  if (!status) return "its launcher ended";
  // The keeper passes on a signal that ended the launcher as a shell would.
  if (WIFEXITED(*status) && WEXITSTATUS(*status) > 128) status = WEXITSTATUS(*status) - 128;
  return "its launcher ended with " + describe_exit(*status);
}

}  // namespace

Launchers::Launchers(EventLoop& loop, LauncherSite site, std::function<void(agent::Event)> notify)
    : loop_(loop), site_(std::move(site)), notify_(std::move(notify)), starter_(loop), remover_(loop) {}

Result<> Launchers::open() {
  std::error_code error;
  fs::create_directories(site_.state_directory / "logs", error);
  fs::create_directories(site_.state_directory / "instances", error);
  if (error) return fail_errno("cannot write in " + site_.state_directory.string(), error.value());
  for (const auto& folder : fs::directory_iterator(site_.state_directory / "instances", error)) adopt(folder);
  if (!site_.embedded) remove_empty_replica_cgroups();
  if (site_.serves_pods) {
    fs::create_directories(site_.state_directory / "pods", error);
    if (auto opened = open_door(pods_door_, site_.state_directory / "pods/agent.sock"); !opened)
      return opened;
  }
  return open_door(own_door_, site_.state_directory / "agent.sock");
}

Result<> Launchers::open_door(Door& door, const fs::path& socket) {
  return listen_unix(socket).map([&](Fd&& listener) {
    door.listener = std::move(listener);
    door.accepting = loop_.on_readable(door.listener.get(), [this, &door] { accept(door); });
  });
}

void Launchers::adopt(const fs::path& folder) {
  const std::string instance = folder.filename();
  const auto record =
      read_file(folder / "launcher.json").and_then(decode_text<LauncherRecord>).value_or(LauncherRecord{});
  StartedLauncher found = record.boot == boot_id() ? find_launcher(folder, record.uid) : StartedLauncher{};
  const bool alive = found.keeper || !clear_cgroup(found.cgroup);
  notify_(agent::LauncherFound{instance, record.job, record.chips, alive, record.job_name});
  if (alive) watch(instance, std::move(found));
}

void Launchers::expect(const InstanceOrder& order) {
  expected_[order.instance] = {
      order, loop_.after(pod_call_timeout, [this, instance = order.instance] { give_up_on(instance); })};
}

void Launchers::give_up_on(const std::string& instance) {
  if (const auto late = expected_.extract(instance))
    notify_(agent::LauncherEnded{late.key(), "its pod's launcher did not reach the agent"});
}

void Launchers::claim(const std::string& instance, const ucred& caller) {
  auto claimed = claim_pod_launcher(site_, expected_.at(instance).order, parent_of(caller.pid), caller.uid);
  if (!claimed)
    return spdlog::debug("pid {} is not the launcher of {}: {}", caller.pid, instance, claimed.error());
  expected_.erase(instance);
  watch(instance, std::move(*claimed));
}

void Launchers::perform(const agent::StartLauncher& start) {
  if (!start.order.launch.pod_uid.empty()) return expect(start.order);
  starting_.insert(start.order.instance);
  starter_.run([site = site_, order = start.order] { return start_launcher(site, order); },
               [this, instance = start.order.instance](Result<StartedLauncher> started) {
                 on_started(instance, std::move(started));
               });
}

void Launchers::on_started(const std::string& instance, Result<StartedLauncher> started) {
  starting_.erase(instance);
  if (started) {
    watch(instance, std::move(*started));
  } else {
    notify_(agent::LauncherEnded{instance, started.error()});
  }
  // It may have called before we knew it.
  std::map<int, InstanceStatus> early;
  for (const auto& [connection, newcomer] : newcomers_) {
    if (newcomer.status && newcomer.status->instance == instance) early[connection] = *newcomer.status;
  }
  for (auto& [connection, status] : early) on_status(connection, std::move(status));
}

void Launchers::watch(const std::string& instance, StartedLauncher started) {
  Launcher& launcher = alive_.emplace(instance, Launcher{std::move(started)}).first->second;
  if (!launcher.keeper) return finish(instance, "its launcher ended while the agent was down");
  watch_keeper(instance, launcher);
}

void Launchers::watch_keeper(const std::string& instance, Launcher& launcher) {
  launcher.exit = loop_.on_readable(launcher.keeper->exit_fd(), [this, instance] { on_exit(instance); });
}

void Launchers::on_exit(const std::string& instance) {
  Launcher& launcher = alive_.at(instance);
  std::string how = describe_end(*std::exchange(launcher.keeper, {}));
  if (launcher.volumes && launcher.connection == 0) how += runtime_complaint(folder_of(instance));
  finish(instance, launcher.refusal.empty() ? how : launcher.refusal);
}

// When keeper and launcher die together, neither ends their descendants. The chips are taken until those are
// gone.
void Launchers::finish(const std::string& instance, const std::string& how) {
  Launcher& launcher = alive_.at(instance);
  if (!clear_cgroup(launcher.cgroup)) {
    launcher.exit = loop_.after(clearing_interval, [this, instance, how] { finish(instance, how); });
    return;
  }
  const auto ended = alive_.extract(instance);
  if (const auto& status = ended.mapped().last_words) notify_(*status);
  notify_(agent::LauncherEnded{ended.key(), how});
}

void Launchers::accept(const Door& door) {
  Fd socket = accept_connection(door.listener.get());
  if (!socket) return;
  const ucred peer = peer_of(socket.get());
  const int connection = ++connections_;
  if (newcomers_.size() >= newcomer_limit) newcomers_.erase(newcomers_.begin());
  newcomers_[connection] = {
      Channel::open(loop_, std::move(socket),
                    {[this, connection](std::string_view bytes) { on_message(connection, bytes); },
                     [this, connection] { newcomers_.erase(connection); }}),
      peer, std::nullopt, &door == &pods_door_};
}

void Launchers::on_message(int connection, std::string_view bytes) {
  if (auto status = read_status(bytes)) return on_status(connection, std::move(*status));
  newcomers_.erase(connection);
}

void Launchers::on_status(int connection, InstanceStatus status) {
  if (newcomers_.contains(connection)) introduce(connection, status);
  const auto found = alive_.find(status.instance);
  if (found == alive_.end() || found->second.connection != connection) return;
  spdlog::debug("{} is {} in generation {}, with {} rank(s)", status.instance, name_of(status.phase),
                status.generation, status.ranks.size());
  // It has stayed only to tell us. Whoever sent it SIGTERM is waiting, so it must not be given a new attempt.
  if (found->second.keeper && !site_.embedded && !site_.serves_pods && has_stopped_for_shutdown(status)) {
    found->second.last_words = std::move(status);
    return found->second.keeper->signal(SIGHUP);
  }
  notify_(std::move(status));
}

void Launchers::introduce(int connection, const InstanceStatus& status) {
  if (starting_.contains(status.instance)) {
    newcomers_.at(connection).status = status;
    return;
  }
  Newcomer newcomer = std::move(newcomers_.extract(connection).mapped());
  if (expected_.contains(status.instance)) claim(status.instance, newcomer.peer);
  const auto found = alive_.find(status.instance);
  if (found == alive_.end()) {
    // Its order comes only once all of its job's pods run. It calls again.
    if (newcomer.is_from_a_pod) return;
    // A launcher that an earlier agent started but never recorded would otherwise wait for ever.
    return newcomer.channel->send(
        encode(InstanceOrder{.revision = status.revision + 1, .directive = {.goal = Goal::release}}));
  }
  Launcher& launcher = found->second;
  if (newcomer.peer.uid != launcher.uid || !launcher.keeper) return;
  const pid_t keeper = parent_of(newcomer.peer.pid);
  if (launcher.volumes && !leads_container(launcher.keeper->pid()) && leads_container(keeper))
    follow_into_container(status.instance, launcher, keeper);
  if (keeper != launcher.keeper->pid() || !launcher.refusal.empty()) return;
  launcher.channel = std::move(newcomer.channel);
  launcher.connection = connection;
}

// From here on the runtime's command may end, as when Docker restarts, and the replica still goes on.
void Launchers::follow_into_container(const std::string& instance, Launcher& launcher, pid_t keeper) {
  auto inside = Process::open(keeper);
  if (!inside) return;
  reap_when_it_exits(*std::exchange(launcher.keeper, std::move(*inside)));
  watch_keeper(instance, launcher);
  const auto recorded = has_volumes(mounts_of(keeper), *launcher.volumes)
                            ? record_process(folder_of(instance) / "pid", *launcher.keeper)
                            : fail("a volume's path was changed while its container was starting");
  if (recorded) return;
  launcher.refusal = recorded.error();
  launcher.keeper->signal(SIGKILL);
}

void Launchers::reap_when_it_exits(Process runtime) {
  const auto shared = std::make_shared<Process>(std::move(runtime));
  runtimes_[shared->pid()] = loop_.on_readable(shared->exit_fd(), [this, shared] {
    std::ignore = shared->reap();
    runtimes_.erase(shared->pid());
  });
}

void Launchers::perform(const InstanceOrder& order) {
  const auto found = alive_.find(order.instance);
  if (found == alive_.end() || !found->second.channel) return;
  const bool is_contained = found->second.volumes || !order.launch.pod_uid.empty();
  found->second.channel->send(is_contained ? encode(inside_container(order)) : encode(order));
}

void Launchers::perform(const agent::KillLauncher& kill) {
  give_up_on(kill.instance);
  const auto found = alive_.find(kill.instance);
  if (found == alive_.end() || !found->second.keeper) return;
  found->second.keeper->signal(SIGHUP);
  found->second.keeper->signal(SIGCONT);
}

void Launchers::perform(const agent::ForgetLauncher& forget) {
  if (!is_instance_id(forget.instance)) return;
  // It may hold a container's scratch volumes.
  remover_.run([folder = folder_of(forget.instance)] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  });
}

}  // namespace npuward
