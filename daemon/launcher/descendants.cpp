#include "daemon/launcher/descendants.h"

#include <csignal>
#include <filesystem>
#include <sstream>

#include "daemon/io/files.h"
#include "daemon/io/process.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

fs::path proc(pid_t pid) { return "/proc/" + std::to_string(pid); }

std::vector<std::string> read_strings(const fs::path& file) {
  std::istringstream content(read_file(file).value_or(""));
  std::vector<std::string> strings;
  for (std::string text; std::getline(content, text, '\0');) strings.push_back(text);
  return strings;
}

std::uint64_t number_after(const std::string& text, std::string_view label, int base = 10) {
  const auto position = text.find(label);
  return position == std::string::npos ? 0
                                       : std::strtoull(text.c_str() + position + label.size(), nullptr, base);
}

std::optional<launcher::ProcessInfo> inspect(pid_t pid) {
  const auto stat = process_stat(pid);
  if (stat.size() <= 22 || stat[3] == "Z") return std::nullopt;
  const std::string status = read_file(proc(pid) / "status").value_or("");
  const std::string io = read_file(proc(pid) / "io").value_or("");
  std::error_code ignored;
  launcher::ProcessInfo process{
      .pid = pid,
      .parent = std::stoi(stat[4]),
      .start_ticks = std::stol(stat[22]),
      .name = stat[2],
      .program = fs::read_symlink(proc(pid) / "exe", ignored).filename(),
      .arguments = read_strings(proc(pid) / "cmdline"),
      .handles_sigterm = ((number_after(status, "SigCgt:", 16) >> (SIGTERM - 1U)) & 1U) != 0,
      .reads_pipe = fs::read_symlink(proc(pid) / "fd/0", ignored).string().starts_with("pipe:"),
      .suspended = stat[3] == "T" || stat[3] == "t",
      .waits_for_disk = stat[3] == "D",
      .cpu_time = Duration(1s) * (std::stol(stat[14]) + std::stol(stat[15])) / ::sysconf(_SC_CLK_TCK),
      .io_bytes = static_cast<std::int64_t>(number_after(io, "rchar:") + number_after(io, "wchar:")),
      .library_kb = static_cast<std::int64_t>(number_after(status, "VmLib:"))};
  for (const char* stream : {"fd/1", "fd/2"}) {
    std::error_code not_a_file;
    const auto size = fs::file_size(proc(pid) / stream, not_a_file);
    process.redirected_output_bytes += not_a_file ? 0 : static_cast<std::int64_t>(size);
  }
  const std::vector<std::string> environment = read_strings(proc(pid) / "environ");
  // In the middle of an exec or an exit, a process shows neither.
  if (process.arguments.empty() || process.program.empty()) return std::nullopt;
  for (const std::string& variable : environment) {
    const std::string_view name = std::string_view(variable).substr(0, variable.find('='));
    if (name == "RANK") process.rank = variable.substr(variable.find('=') + 1);
    if (name == "LOCAL_RANK") process.local_rank = variable.substr(variable.find('=') + 1);
    if (name == launcher::origin_variable)
      process.origin = static_cast<launcher::Key>(number_after(variable, "="));
  }
  return process;
}

}  // namespace

std::vector<pid_t> list_descendants(const std::set<pid_t>& except) {
  std::vector<pid_t> family{::getpid()};
  for (std::size_t next = 0; next < family.size(); ++next) {
    std::error_code error;
    for (fs::directory_iterator task(proc(family[next]) / "task", error), end; !error && task != end;
         task.increment(error)) {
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

std::vector<launcher::ProcessInfo> inspect_descendants(const std::set<pid_t>& except) {
  std::vector<launcher::ProcessInfo> processes;
  for (const pid_t pid : list_descendants(except)) {
    if (auto process = inspect(pid)) processes.push_back(std::move(*process));
  }
  return processes;
}

}  // namespace npuward
