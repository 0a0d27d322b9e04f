#include "daemon/io/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <sstream>

#include "daemon/io/files.h"
#include "daemon/io/mounts.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view replica_prefix = "npuward-replica-";

bool is_replica_cgroup(const fs::path& cgroup) {
  return cgroup.filename().native().starts_with(replica_prefix);
}

std::vector<fs::path> groups_below(const fs::path& cgroup) {
  std::vector<fs::path> groups;
  std::error_code error;
  for (fs::directory_iterator entry(cgroup, error), end; !error && entry != end; entry.increment(error)) {
    if (std::error_code gone; entry->is_directory(gone)) groups.push_back(entry->path());
  }
  return groups;
}

// cgroup.kill came with Linux 5.14, so older kernels have each member killed by its number.
void kill_members(const fs::path& cgroup) {
  const auto all = open_file(cgroup / "cgroup.kill", O_WRONLY);
  if (all && write_all(all->get(), "1")) return;
  std::istringstream members(read_file(cgroup / "cgroup.procs").value_or(""));
  for (pid_t pid = 0; members >> pid;) {
    if (pid > 0) ::kill(pid, SIGKILL);
  }
  for (const fs::path& below : groups_below(cgroup)) kill_members(below);
}

void remove_tree(const fs::path& cgroup) {
  for (const fs::path& below : groups_below(cgroup)) remove_tree(below);
  ::rmdir(cgroup.c_str());
}

}  // namespace

fs::path cgroup_of(pid_t pid) {
  constexpr std::string_view unified = "0::/";
  std::istringstream lines(read_file("/proc/" + std::to_string(pid) + "/cgroup").value_or(""));
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(unified)) continue;
    for (const MountedFileSystem& mounted : mounts_of(::getpid())) {
      if (mounted.type == "cgroup2") return mounted.directory / line.substr(unified.size());
    }
  }
  return {};
}

fs::path create_replica_cgroup(const std::string& instance) {
  const fs::path own = cgroup_of(::getpid());
  const fs::path cgroup = own / (std::string(replica_prefix) + instance);
  return !own.empty() && ::mkdir(cgroup.c_str(), 0755) == 0 ? cgroup : "";
}

void remove_empty_replica_cgroups() {
  for (const fs::path& cgroup : groups_below(cgroup_of(::getpid()))) {
    if (is_replica_cgroup(cgroup)) ::rmdir(cgroup.c_str());
  }
}

bool clear_cgroup(const fs::path& cgroup) {
  if (!is_replica_cgroup(cgroup)) return true;
  if (read_file(cgroup / "cgroup.events").value_or("").find("populated 1") != std::string::npos) {
    kill_members(cgroup);
    return false;
  }
  remove_tree(cgroup);
  return true;
}

}  // namespace npuward
