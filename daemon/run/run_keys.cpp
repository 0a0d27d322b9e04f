#include "daemon/run/run_keys.h"

#include <sodium.h>

#include "config/text.h"
#include "daemon/io/process.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t shortest_secret = 16;

fs::path key_file() { return fs::path(current_environment()["HOME"]) / ".config/npuward/run.key"; }

Result<std::string> load_secret() {
  if (std::string given = current_environment()["NPUWARD_KEY"]; !given.empty()) return given;
  const fs::path file = key_file();
  std::error_code ignored;
  if (!fs::exists(file, ignored)) {
    // Nodes that share a home race to make it, and a link is whole or absent.
    fs::create_directories(file.parent_path(), ignored);
    const fs::path draft = file.string() + '.' + std::to_string(randombytes_random());
    if (const auto made = create_key_file(draft); !made)
      return fail(made.error() + "; set NPUWARD_KEY instead");
    fs::create_hard_link(draft, file, ignored);
    fs::remove(draft, ignored);
  }
  return read_private_file(file);
}

}  // namespace

Result<RunKeys> load_run_keys() {
  if (sodium_init() < 0) return fail("cannot start libsodium");
  const auto text = load_secret();
  if (!text) return fail(text.error());
  const std::string_view secret = without_outer_spaces(*text);
  if (secret.size() < shortest_secret)
    return fail("the shared key needs at least 16 characters; " + run_key_advice());
  return RunKeys{derive_keys(secret, "controller"), derive_keys(secret, "node"), derive_keys(secret, "user")};
}

std::string run_key_advice() {
  return "set NPUWARD_KEY to the same secret on every node, or copy " + key_file().string() +
         " from the first";
}

}  // namespace npuward
