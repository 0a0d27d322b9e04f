#include "cli/commands.h"
#include "cli/terminal.h"
#include "daemon/wire/keys.h"

namespace npuward {
namespace {

struct Options {
  std::string file;
  bool only_show = false;
};

int keygen(const Options& options) {
  if (!options.only_show && std::filesystem::exists(options.file)) {
    throw CommandError{
        exit_usage, options.file + " exists, and a key is never overwritten; --show prints its public key"};
  }
  const auto keys = options.only_show ? read_key_file(options.file) : create_key_file(options.file);
  print_text(or_exit(exit_usage, keys).public_key + "\n");
  return 0;
}

}  // namespace

void add_keygen(Command& root) {
  Command& command = root.subcommand("keygen", "Write a new secret key, and print its public key");
  Options& options = command.runs(keygen);
  command.argument("FILE", "Where the secret key goes", into(options.file));
  command.toggle("--show", "Print the public key of an existing file", options.only_show);
}

}  // namespace npuward
