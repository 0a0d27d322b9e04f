#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

namespace npuward {

struct MountedFileSystem {
  std::string device;          // "254:0"
  std::filesystem::path root;  // The part of the file system that is mounted.
  std::filesystem::path directory;
  std::string type;
  std::string source;
};
using MountTable = std::vector<MountedFileSystem>;

MountTable parse_mountinfo(std::string_view mountinfo);
MountTable mounts_of(pid_t pid);

}  // namespace npuward
