#include "daemon/run/run_keys.h"

#include <sodium.h>
#include <zmq.h>

#include <array>

#include "config/text.h"
#include "daemon/io/files.h"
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
  return read_file(file);
}

KeyPair derive(std::string_view secret, std::string_view purpose) {
  const std::string input = std::string(purpose) + ':' + std::string(secret);
  std::array<unsigned char, crypto_generichash_BYTES> digest{};
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(input.data()),
                     input.size(), nullptr, 0);
  std::array<char, 41> secret_key{};
  std::array<char, 41> public_key{};
  zmq_z85_encode(secret_key.data(), digest.data(), digest.size());
  zmq_curve_public(public_key.data(), secret_key.data());
  return {public_key.data(), secret_key.data()};
}

}  // namespace

Result<RunKeys> load_run_keys() {
  if (sodium_init() < 0) return fail("cannot start libsodium");
  const auto text = load_secret();
  if (!text) return fail(text.error());
  const std::string_view secret = without_outer_spaces(*text);
  if (secret.size() < shortest_secret)
    return fail("the shared key needs at least 16 characters; " + run_key_advice());
  return RunKeys{derive(secret, "controller"), derive(secret, "node"), derive(secret, "user")};
}

std::string run_key_advice() {
  return "set NPUWARD_KEY to the same secret on every node, or copy " + key_file().string() +
         " from the first";
}

}  // namespace npuward
