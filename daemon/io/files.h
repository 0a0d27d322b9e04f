#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "daemon/io/fd.h"

namespace npuward {

// Always with O_CLOEXEC.
Result<Fd> open_file(const std::filesystem::path& file, int flags, mode_t mode = 0666);
Result<std::string> read_file(const std::filesystem::path& file);
Result<> write_all(int fd, std::string_view bytes);
// Readers see the old content or the new; if it is synced, also after a power cut.
enum class Durability { none, synced };
Result<> replace_file(const std::filesystem::path& file, std::string_view bytes, mode_t mode = 0644,
                      Durability durability = Durability::synced);
// Makes the directory, and holds it against a second process until the descriptor closes.
Result<Fd> lock_directory(const std::filesystem::path& directory);

struct Pipe {
  Fd read;
  Fd write;
};
Result<Pipe> make_pipe();

}  // namespace npuward
