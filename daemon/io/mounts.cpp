#include "daemon/io/mounts.h"

#include <mntent.h>

#include <array>
#include <climits>
#include <memory>

namespace npuward {

std::vector<MountedFileSystem> mounted_file_systems() {
  std::vector<MountedFileSystem> all;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(::setmntent("/proc/self/mounts", "re"), ::endmntent);
  std::array<char, 3 * PATH_MAX> strings{};
  for (mntent entry{};
       table && ::getmntent_r(table.get(), &entry, strings.data(), strings.size()) != nullptr;)
    all.push_back({entry.mnt_fsname, entry.mnt_dir, entry.mnt_type});
  return all;
}

}  // namespace npuward
