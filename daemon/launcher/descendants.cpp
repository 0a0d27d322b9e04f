#include "daemon/launcher/descendants.h"

#include <csignal>
#include <filesystem>
#include <sstream>

#include "daemon/io/files.h"
#include "daemon/io/inspect_process.h"
#include "daemon/io/process.h"

namespace npuward {

namespace fs = std::filesystem;

std::vector<pid_t> list_descendants(const std::set<pid_t>& except) {
  std::vector<pid_t> family{::getpid()};
  for (std::size_t next = 0; next < family.size(); ++next) {
    std::error_code error;
    for (fs::directory_iterator task(process_folder(family[next]) / "task", error), end;
         !error && task != end; task.increment(error)) {
      std::istringstream children(read_file(task->path() / "children").value_or(""));
      for (pid_t child = 0; children >> child;) {
        if (!except.contains(child)) family.push_back(child);
      }
    }
  }
  family.erase(family.begin());
  return family;
}

bool is_descendant(pid_t pid) {
  for (auto stat = process_stat(pid); stat.size() > 4; stat = process_stat(std::stoi(stat[4]))) {
    if (std::stoi(stat[4]) == ::getpid()) return true;
  }
  return false;
}

bool kill_descendants(const std::set<pid_t>& except) {
  const std::vector<pid_t> descendants = list_descendants(except);
  for (const pid_t pid : descendants) ::kill(pid, SIGKILL);
  return descendants.empty();
}

std::vector<launcher::ProcessInfo> inspect_descendants(const std::set<pid_t>& except, int stop_signal) {
  std::vector<launcher::ProcessInfo> processes;
  for (const pid_t pid : list_descendants(except)) {
    if (auto process = inspect_process(pid, stop_signal)) processes.push_back(std::move(*process));
  }
  return processes;
}

}  // namespace npuward
