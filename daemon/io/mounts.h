#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace npuward {

struct MountedFileSystem {
  std::string source;
  std::filesystem::path directory;
  std::string type;
};

std::vector<MountedFileSystem> mounted_file_systems();

}  // namespace npuward
