#include "daemon/wire/keys.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sodium.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <zmq.h>

#include <array>

#include "config/identity.h"
#include "config/text.h"
#include "daemon/io/files.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

using KeyText = std::array<char, 41>;
constexpr std::string_view seed_prefix = "seed:";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::size_t shortest_secret = 22;

// Kubernetes mounts a Secret so, for one pod alone, and by default with the mode 0644.
bool is_secret_mount(const fs::path& file) {
  struct statfs mount {};
  return ::statfs(file.c_str(), &mount) == 0 && mount.f_type == TMPFS_MAGIC &&
         (mount.f_flags & ST_RDONLY) != 0;
}

}  // namespace

KeyPair derive_keys(std::string_view secret, std::string_view purpose) {
  const std::string input = fmt::format("{}:{}", purpose, secret);
  std::array<unsigned char, crypto_generichash_BYTES> digest{};
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(input.data()),
                     input.size(), nullptr, 0);
  KeyText secret_key{};
  KeyText public_key{};
  zmq_z85_encode(secret_key.data(), digest.data(), digest.size());
  zmq_curve_public(public_key.data(), secret_key.data());
  return {public_key.data(), secret_key.data()};
}

Result<> check_secret(std::string_view secret) {
  if (secret.size() >= shortest_secret) return {};
  return fail(fmt::format("a secret needs at least {} random characters", shortest_secret));
}

Result<std::string> read_private_file(const fs::path& file) {
  struct stat status {};
  if (::stat(file.c_str(), &status) != 0) return fail_errno("cannot open " + file.string());
  if (!S_ISREG(status.st_mode)) return fail(file.string() + " is not a file");
  // Root may share one with a service's group.
  const mode_t forbidden = S_IROTH | S_IWOTH | S_IWGRP | (status.st_uid == 0 ? 0 : S_IRGRP);
  if ((status.st_mode & forbidden) != 0 && !is_secret_mount(file)) {
    return fail(
        fmt::format("{0} is open to other accounts (mode {1:04o}); run `chmod 600 {0}`, and replace it if "
                    "they may have read it",
                    file.string(), status.st_mode & ACCESSPERMS));
  }
  return read_file(file).map([](std::string_view text) {
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    return std::string(without_outer_spaces(text));
  });
}

Result<KeyPair> create_key_file(const fs::path& file) {
  KeyText public_key{};
  KeyText secret_key{};
  if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) return fail_errno("cannot make a key");
  const KeyPair keys{public_key.data(), secret_key.data()};
  const auto fd = open_file(file, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!fd) return fail(fd.error());
  // Once it is enrolled, a key that a power cut loses would lock its node out.
  if (write_all(fd->get(), keys.secret_key + '\n') && ::fsync(fd->get()) == 0) return keys;
  const int error = errno;
  ::unlink(file.c_str());
  return fail_errno("cannot write " + file.string(), error);
}

Result<KeyPair> read_key_file(const fs::path& file) {
  const auto text = read_private_file(file);
  if (!text) return fail(text.error());
  if (text->starts_with(seed_prefix)) {
    const std::string_view seed = without_outer_spaces(std::string_view(*text).substr(seed_prefix.size()));
    if (const auto enough = check_secret(seed); !enough) return fail(file.string() + ": " + enough.error());
    return derive_keys(seed, "key file");
  }
  KeyText public_key{};
  if (!is_key_text(*text) || zmq_curve_public(public_key.data(), text->c_str()) != 0)
    return fail(file.string() + " is not a key file; make one with `npuward keygen`");
  return KeyPair{public_key.data(), *text};
}

Result<KeyPair> read_or_create_key_file(const fs::path& file) {
  std::error_code ignored;  // Opening the file says more.
  fs::create_directories(file.parent_path(), ignored);
  return fs::exists(file, ignored) ? read_key_file(file) : create_key_file(file);
}

}  // namespace npuward
