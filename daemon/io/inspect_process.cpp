#include "daemon/io/inspect_process.h"

#include <csignal>
#include <sstream>

#include "daemon/io/files.h"
#include "daemon/io/process.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

std::optional<launcher::ProcessInfo> inspect_process(pid_t pid, int stop_signal) {
  const auto stat = process_stat(pid);
  if (stat.size() <= 22 || stat[3] == "Z") return std::nullopt;
  const std::string status = read_file(process_folder(pid) / "status").value_or("");
  const std::string io = read_file(process_folder(pid) / "io").value_or("");
  std::error_code ignored;
  launcher::ProcessInfo process{
      .pid = pid,
      .parent = std::stoi(stat[4]),
      .start_ticks = std::stol(stat[22]),
      .name = stat[2],
      .program = fs::read_symlink(process_folder(pid) / "exe", ignored).filename(),
      .arguments = read_strings(process_folder(pid) / "cmdline"),
      .handles_sigterm = ((number_after(status, "SigCgt:", 16) >> (stop_signal - 1U)) & 1U) != 0,
      .reads_pipe = fs::read_symlink(process_folder(pid) / "fd/0", ignored).string().starts_with("pipe:"),
      .suspended = stat[3] == "T" || stat[3] == "t",
      .waits_for_disk = stat[3] == "D",
      .cpu_time = Duration(1s) * (std::stol(stat[14]) + std::stol(stat[15])) / ::sysconf(_SC_CLK_TCK),
      .io_bytes = static_cast<std::int64_t>(number_after(io, "rchar:") + number_after(io, "wchar:")),
      .library_kb = static_cast<std::int64_t>(number_after(status, "VmLib:"))};
  for (const char* stream : {"fd/1", "fd/2"}) {
    std::error_code not_a_file;
    const auto size = fs::file_size(process_folder(pid) / stream, not_a_file);
    process.redirected_output_bytes += not_a_file ? 0 : static_cast<std::int64_t>(size);
  }
  const std::vector<std::string> environment = read_strings(process_folder(pid) / "environ");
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

}  // namespace npuward
