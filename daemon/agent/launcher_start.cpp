#include "daemon/agent/launcher_start.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "daemon/agent/accounts.h"
#include "daemon/agent/container.h"
#include "daemon/agent/replica_unit.h"
#include "daemon/agent/volumes.h"
#include "daemon/io/cgroup.h"
#include "daemon/io/files.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"
#include "health/text.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t longest_complaint = 400;

// A new folder that only the job's user can read, and the replica's log in it.
Result<> create_logs(const fs::path& folder, uid_t owner) {
  if (::mkdir(folder.c_str(), 0700) != 0) return fail_errno("cannot create " + folder.string());
  const auto log = open_file(folder / "output.log", O_WRONLY | O_CREAT | O_EXCL);
  if (!log) return fail(log.error());
  if (::fchown(log->get(), owner, -1) != 0 || ::chown(folder.c_str(), owner, -1) != 0)
    return fail_errno("cannot hand over " + folder.string());
  return {};
}

class Start {
 public:
  Start(const LauncherSite& site, const InstanceOrder& order, User user)
      : site_(site),
        order_(order),
        user_(std::move(user)),
        folder_(site.state_directory / "instances" / order.instance),
        logs_(site.embedded ? "" : site.state_directory / "logs" / order.instance),
        slice_(current_environment()["NPUWARD_REPLICA_SLICE"]) {}

  Result<StartedLauncher> run() {
    if (auto prepared = prepare(); !prepared) return fail(prepared.error());
    auto keeper = start_keeper();
    if (!keeper) return fail(keeper.error());
    fs::path cgroup = cgroup_of(keeper->pid());
    // A container ends with its first process, and the runtime needs to live on to remove it.
    if (volumes_ || cgroup.filename().native().find(order_.instance) == std::string::npos) cgroup.clear();
    // It does nothing before its first order, so one that we fail to record never runs anything.
    if (!replace_file(folder_ / "cgroup", cgroup.native(), 0644, Durability::none) ||
        !record_process(folder_ / "pid", *keeper)) {
      keeper->signal(SIGHUP);
    }
    return StartedLauncher{std::move(*keeper), user_.account.uid, cgroup, volumes_};
  }

 private:
  Result<> prepare() const {
    if (!site_.embedded) {
      if (auto created = create_logs(logs_, user_.account.uid); !created) return created;
    }
    ::mkdir(folder_.c_str(), 0755);
    const LauncherRecord record{order_.job, order_.launch.chips, user_.account.uid, boot_id(),
                                order_.job_name};
    // Not synced: after a power cut no launcher is left to find.
    return replace_file(folder_ / "launcher.json", encode_text(record), 0644, Durability::none);
  }

  Result<Process> start_keeper() {
    if (site_.embedded) return tied();
    if (!site_.containers.runtime.empty() && !order_.launch.image.empty()) return in_container();
    return slice_.empty() ? as_child() : as_unit();
  }

  std::vector<std::string> command() const {
    return {program_directory() / "npuward-launcher", order_.instance, site_.state_directory / "agent.sock",
            site_.address, logs_};
  }

  Environment with_output(Environment environment) const {
    environment["NPUWARD_OUTPUT"] = logs_ / "output.log";
    return environment;
  }

  Result<Process> tied() const {
    SpawnOptions options{.arguments = command(),
                         .directory = "/",
                         .descriptors = {{0, 0}, {1, 1}, {2, 2}},
                         .new_session = true};
    options.arguments.emplace_back("--tied");
    return spawn(options);
  }

  Result<Process> as_child() const {
    const bool is_ours = user_.account.uid == ::geteuid();
    const fs::path cgroup = create_replica_cgroup(order_.instance);
    return spawn({.arguments = command(),
                  .environment = with_output(is_ours ? current_environment() : environment_for(user_)),
                  .directory = "/",
                  .descriptors = {{2, 2}},
                  .new_session = true,
                  .account = is_ours ? std::nullopt : std::optional(user_.account),
                  .cgroup = cgroup})
        .or_else([&](const std::string&) { clear_cgroup(cgroup); });
  }

  Result<Process> as_unit() const {
    return start_unit({.slice = slice_,
                       .instance = order_.instance,
                       .job_name = order_.job_name,
                       .command = command(),
                       .environment = with_output(environment_for(user_)),
                       .user = user_.name,
                       .grace_period = order_.launch.grace_period});
  }

  Result<Process> in_container() {
    auto volumes = resolve_volumes(order_.launch.mounts, user_, folder_);
    if (!volumes) return fail(volumes.error());
    volumes_ = fingerprint_volumes(mounts_of(::getpid()), *volumes);
    const std::vector<std::string> launcher = command();
    const Container container{.instance = order_.instance,
                              .job_name = order_.job_name,
                              .image = order_.launch.image,
                              .user = user_,
                              .volumes = std::move(*volumes),
                              .chips = order_.launch.chips,
                              .installation = program_directory().parent_path(),
                              .state_directory = site_.state_directory,
                              .logs = logs_,
                              .launcher_arguments = {launcher.begin() + 1, launcher.end()},
                              .grace_period = order_.launch.grace_period};
    const auto exists = [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; };
    return replace_file(folder_ / "volumes", *volumes_, 0600, Durability::none)
        .and_then([&] { return container_command(site_.containers, container, exists); })
        .and_then([&](const std::vector<std::string>& runtime) { return start_runtime(runtime); });
  }

  Result<Process> start_runtime(const std::vector<std::string>& runtime) const {
    const fs::path said = folder_ / "runtime.log";
    const auto log = open_file(said, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (!log) return fail(log.error());
    if (slice_.empty()) {
      return spawn({.arguments = runtime,
                    .directory = "/",
                    .descriptors = {{1, log->get()}, {2, log->get()}},
                    .new_session = true});
    }
    return start_unit({.slice = slice_,
                       .instance = order_.instance,
                       .job_name = order_.job_name,
                       .command = runtime,
                       .user = "root",
                       .output = said,
                       .grace_period = order_.launch.grace_period})
        .map_error([&](const std::string& why) { return why + runtime_complaint(folder_); });
  }

  const LauncherSite& site_;
  const InstanceOrder& order_;
  User user_;
  fs::path folder_;
  fs::path logs_;
  std::string slice_;  // Set by the agent's unit.
  std::optional<std::string> volumes_;
};

}  // namespace

Result<StartedLauncher> start_launcher(const LauncherSite& site, const InstanceOrder& order) {
  if (!is_instance_id(order.instance)) return fail("the instance id is malformed");
  const std::string& name = order.launch.run_as;
  auto user = name.empty() ? User{.account = {::geteuid(), ::getegid()}} : find_user(name);
  if (!user) return fail(user.error());
  return Start(site, order, std::move(*user)).run();
}

StartedLauncher find_launcher(const fs::path& folder, uid_t uid) {
  StartedLauncher found{find_recorded_process(folder / "pid"), uid,
                        read_file(folder / "cgroup").value_or("")};
  if (const auto volumes = read_file(folder / "volumes")) found.volumes = *volumes;
  return found;
}

std::string runtime_complaint(const fs::path& folder) {
  const std::string said = read_file(folder / "runtime.log").value_or("");
  auto lines = text::lines(said);
  std::erase_if(lines, [](std::string_view line) { return text::contains(line, "run --help'"); });
  return lines.empty()
             ? ""
             : "; the container runtime said: " + std::string(lines.back().substr(0, longest_complaint));
}

bool is_instance_id(std::string_view text) {
  return !text.empty() && text.size() <= 64 &&
         text.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

std::string boot_id() { return read_file("/proc/sys/kernel/random/boot_id").value_or(""); }

}  // namespace npuward
