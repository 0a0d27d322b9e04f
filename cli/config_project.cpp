#include <fmt/core.h>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "config/yaml_file.h"
#include "daemon/io/files.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

struct Options : ClusterOptions {
  Format format = Format::table;
};

// Changes or adds one line, so that comments stay.
std::string with_project(std::string text, const std::string& project) {
  int line = 0;
  or_exit(exit_usage, read_yaml(text, "the settings", [&](const std::vector<Field>& documents) {
            for (const Field& entry : documents.front().entries()) {
              if (same_word(entry.key(), "project")) line = entry.line();
            }
          }));
  const std::string entry = "project: " + yaml_string(project);
  if (line == 0) return fmt::format("{}{}{}\n", text, text.ends_with('\n') ? "" : "\n", entry);
  std::size_t start = 0;
  while (--line > 0) start = text.find('\n', start) + 1;
  return text.replace(start, text.find_first_of("\r\n", start) - start, entry);
}

void store_project(const fs::path& file, const std::string& project) {
  // Tried beside the file first: a layout such as JSON's does not survive the change of a line.
  const fs::path trial = file.string() + ".new";
  const auto mode = static_cast<mode_t>(fs::status(file).permissions());
  or_exit(exit_failure,
          replace_file(trial, with_project(or_exit(exit_usage, read_file(file)), project), mode));
  if (const auto changed = load_cli_settings(trial); changed && changed->project == project)
    return fs::rename(trial, file);
  fs::remove(trial);
  throw CommandError{
      exit_failure,
      fmt::format("{} is not laid out one key to a line; set its project by hand", file.string())};
}

int choose_project(const Options& options) {
  const fs::path file = find_config(options);
  const CliSettings settings = or_exit(exit_usage, load_cli_settings(file));
  if (options.project.empty()) {
    report(options.format, Done{settings.project},
           [](Page& page, const Done& name) { page.paragraph(name.message); });
    return 0;
  }
  store_project(fs::canonical(file), options.project);
  report_done(options.format,
              {fmt::format("The default project is now {}, in {}.", options.project, file.string())});
  return 0;
}

}  // namespace

void add_config_project(Command& root) {
  Command& config = root.subcommand("config", "Work with settings files");
  Command& command = config.subcommand("project", "Set the project that commands use without -p, or show it");
  Options& options = command.runs(choose_project);
  command.optional_argument("PROJECT", "The new default", into(options.project, parse_object_name));
  add_format_flag(command, options.format);
  add_config_flag(command, options);
}

}  // namespace npuward
