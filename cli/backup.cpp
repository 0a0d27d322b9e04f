#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "daemon/controller/store.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

struct Options {
  std::string file;
  std::string config{usual_controller_settings};
  bool force = false;
  Format format = Format::table;
};

int back_up(const Options& options) {
  const fs::path database = database_file(or_exit(exit_usage, load_controller_settings(options.config)));
  if (fs::is_directory(options.file))
    throw CommandError{exit_usage, options.file + " is a folder; name the file to write"};
  if (fs::weakly_canonical(fs::absolute(options.file))
          .string()
          .starts_with(fs::weakly_canonical(database).string() + '-') ||
      fs::weakly_canonical(fs::absolute(options.file)) == fs::weakly_canonical(database))
    throw CommandError{exit_usage, options.file + " belongs to the database itself"};
  if (fs::exists(options.file) && !options.force)
    throw CommandError{exit_usage, options.file + " exists; add --force to replace it"};
  const int jobs = or_exit(exit_failure, back_up_database(database, options.file));
  report_done(options.format, {fmt::format("{} holds {} job(s), with their history and the projects' secrets",
                                           options.file, jobs)});
  return 0;
}

}  // namespace

void add_backup(Command& root) {
  Command& command = root.subcommand("backup", "Copy the controller's database, on its host, while it runs");
  Options& options = command.runs(back_up);
  command.argument("FILE", "The copy to write", into(options.file));
  command.option("--config", "FILE", "The controller's settings (" + options.config + ")",
                 into(options.config));
  command.toggle("--force", "Replace an existing file", options.force);
  add_format_flag(command, options.format);
}

}  // namespace npuward
