#include <filesystem>

#include "cli/commands.h"
#include "daemon/io/process.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

struct Options {
  std::string directory;
};

int copy_programs(const Options& options) {
  const fs::path root = program_directory().parent_path();
  // Under a shared prefix such as /usr/local, these folders would hold other programs too.
  if (!fs::exists(root / "lib/npuward/npuward"))
    throw CommandError{exit_failure, "only the programs of a package, tarball or image can be copied"};
  for (const char* part : {"bin", "lib", "libexec", "share/npuward"}) {
    const fs::path copy = fs::path(options.directory) / part;
    fs::create_directories(copy);
    fs::copy(root / part, copy,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks | fs::copy_options::skip_existing);
  }
  return 0;
}

}  // namespace

void add_copy_programs(Command& root) {
  Command& command =
      root.subcommand("copy-programs", "Copy npuward into a folder, as a pod's init container does");
  command.argument("DIR", "The folder", into(command.runs(copy_programs).directory));
}

}  // namespace npuward
