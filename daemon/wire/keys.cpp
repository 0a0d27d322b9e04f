#include "daemon/wire/keys.h"

#include <fcntl.h>
#include <zmq.h>

#include <array>
#include <sstream>

#include "daemon/io/files.h"

namespace npuward {
namespace {

constexpr std::size_t key_length = 40;
using KeyText = std::array<char, key_length + 1>;

}  // namespace

Result<KeyPair> create_key_file(const std::filesystem::path& file) {
  KeyText public_key{};
  KeyText secret_key{};
  if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) return fail_errno("cannot make a key");
  const KeyPair keys{public_key.data(), secret_key.data()};
  return open_file(file, O_WRONLY | O_CREAT | O_EXCL, 0600)
      .and_then([&](const Fd& fd) { return write_all(fd.get(), keys.secret_key + '\n'); })
      .map([&] { return KeyPair(keys); });
}

Result<KeyPair> read_key_file(const std::filesystem::path& file) {
  const auto content = read_file(file);
  if (!content) return fail(content.error());
  std::string secret_key;
  std::istringstream(*content) >> secret_key;
  KeyText public_key{};
  if (secret_key.size() != key_length || zmq_curve_public(public_key.data(), secret_key.c_str()) != 0) {
    return fail(file.string() + " is not a key file; make one with `npuward keygen`");
  }
  return KeyPair{public_key.data(), secret_key};
}

}  // namespace npuward
