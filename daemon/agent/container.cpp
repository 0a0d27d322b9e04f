#include "daemon/agent/container.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "config/text.h"
#include "daemon/io/files.h"
#include "health/text.h"

namespace npuward {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view installation_inside = "/.npuward";
constexpr std::array shared_devices{"/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"};
constexpr std::array driver_files{"/usr/local/Ascend/driver", "/usr/local/dcmi",
                                  "/usr/local/bin/npu-smi",   "/usr/local/sbin/npu-smi",
                                  "/etc/ascend_install.info", "/etc/hccn.conf"};

void append(Words& command, const Words& more) { command.insert(command.end(), more.begin(), more.end()); }

std::vector<Mount> mounts_for(const Container& container,
                              const std::function<bool(const std::string&)>& exists) {
  // The whole state directory, since the socket in it is a new file after each restart of the agent.
  std::vector<Mount> mounts{
      {.source = container.installation, .target = std::string(installation_inside), .read_only = true},
      {.source = container.state_directory, .target = container.state_directory, .read_only = true},
      {.source = container.logs, .target = container.logs}};
  for (const Mount& volume : container.volumes) {
    mounts.push_back(volume);
    if (volume.kind == VolumeKind::rank_table) mounts.back().source = container.logs;  // Where it is written.
  }
  for (const std::string file : driver_files) {
    const auto is_there = [&](const Mount& mount) {
      return mount.target == file || mount.target == file + '/';
    };
    if (!container.chips.empty() && exists(file) && std::ranges::none_of(mounts, is_there))
      mounts.push_back({.source = file, .target = file, .read_only = true});
  }
  return mounts;
}

// A volume there could put a program of the job's in the launcher's place, before its mounts are checked.
bool hides_launcher(const Mount& volume) {
  const std::filesystem::path target =
      std::filesystem::path("/" + volume.target).lexically_normal().relative_path();
  return target.empty() || "/" / *target.begin() == installation_inside;
}

Result<Words> mount_option(const Mount& mount) {
  // The option is a line of CSV, in which these would start a field of the job's choosing.
  for (const std::string& path : {mount.source, mount.target}) {
    if (path.find_first_of(",\"\r\n") != std::string::npos)
      return fail("cannot mount " + in_quotes(path) + ": the path holds a comma, a quote or a line break");
  }
  if (mount.kind == VolumeKind::memory) return Words{"--mount", "type=tmpfs,target=" + mount.target};
  return Words{"--mount", fmt::format("type=bind,source={},target={}{}", mount.source, mount.target,
                                      mount.read_only ? ",readonly" : "")};
}

Words account_options(const User& user) {
  // With these, a setuid program in the image is no way to become root on the volumes.
  Words options{"--user", fmt::format("{}:{}", user.account.uid, user.account.gid), "--security-opt",
                "no-new-privileges"};
  if (user.account.uid != 0) append(options, {"--cap-drop", "ALL", "--env", "HOME=/tmp"});
  for (const gid_t group : user.account.groups) append(options, {"--group-add", std::to_string(group)});
  append(options, {"--env", "USER=" + user.name, "--env", "LOGNAME=" + user.name});
  return options;
}

}  // namespace

Result<Words> container_command(const ContainerSettings& settings, const Container& container,
                                const std::function<bool(const std::string&)>& exists) {
  if (container.image.starts_with('-'))
    return fail(in_quotes(container.image) + " is not the name of an image");
  if (const auto bad = std::ranges::find_if(container.volumes, hides_launcher);
      bad != container.volumes.end())
    return fail("cannot mount a volume at " + bad->target + ": it would hide the launcher");
  Words command{settings.runtime};
  append(command, {"run", "--rm", "--name", "npuward-" + container.instance, "--label",
                   "npuward.io/job=" + container.job_name, "--network", "host", "--no-healthcheck",
                   "--stop-timeout", std::to_string(container.grace_period / 1s + 1)});
  // Data loaders pass batches through /dev/shm, of which a runtime gives 64 MB. Only what is used takes
  // memory.
  const auto is_shared_memory = [](const Mount& mount) { return mount.target.starts_with("/dev/shm"); };
  if (std::ranges::none_of(container.volumes, is_shared_memory)) append(command, {"--shm-size", "64g"});
  append(command, account_options(container.user));
  for (const AssignedChip& chip : container.chips)
    append(command, {"--device", "/dev/davinci" + std::to_string(static_cast<int>(chip.physical_id))});
  for (const char* device : shared_devices) {
    if (!container.chips.empty() && exists(device)) append(command, {"--device", device});
  }
  for (const Mount& mount : mounts_for(container, exists)) {
    const auto option = mount_option(mount);
    if (!option) return option;
    append(command, *option);
  }
  // The Ascend runtime hands over whatever chips this names, and an image may have set it.
  append(command, {"--env", "ASCEND_VISIBLE_DEVICES=", "--env",
                   "NPUWARD_OUTPUT=" + (container.logs / "output.log").string()});
  append(command, settings.options);
  append(command,
         {"--entrypoint", std::string(installation_inside) + "/bin/npuward-launcher", container.image});
  append(command, container.launcher_arguments);
  return command;
}

InstanceOrder inside_container(InstanceOrder order) {
  Launch& launch = order.launch;
  // The driver numbers a container's chips from 0.
  std::vector<int> ids(launch.chips.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto renumber = [&](Program& program) {
    program.environment["ASCEND_RT_VISIBLE_DEVICES"] = fmt::to_string(fmt::join(ids, ","));
  };
  renumber(launch.main);
  std::ranges::for_each(launch.preparation, renumber);
  launch.fallback_directory = ".";  // The image's own.
  return order;
}

bool leads_container(pid_t pid) {
  const std::string status = read_file("/proc/" + std::to_string(pid) + "/status").value_or("");
  const auto pids = text::words(text::field(status, "NSpid"));
  return pids.size() > 1 && pids.back() == "1";
}

}  // namespace npuward
