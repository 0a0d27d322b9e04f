#include "daemon/agent/volumes.h"

#include <sys/stat.h>

#include <set>

#include "daemon/io/capture.h"
#include "health/text.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr Duration file_system_timeout = 20s;

// What is left of `path` below `folder`, if it is there.
std::optional<fs::path> below(const fs::path& folder, const fs::path& path) {
  const fs::path rest = path.lexically_normal().lexically_relative(folder);
  return rest.empty() || *rest.begin() == ".." ? std::nullopt : std::optional(rest);
}

fs::path joined(const fs::path& folder, const fs::path& rest) { return rest == "." ? folder : folder / rest; }

// NFS does not tell which of its folders a mount shows.
std::string fingerprint(const MountedFileSystem& mounted, const fs::path& rest) {
  return mounted.device + (mounted.type.starts_with("nfs") ? "" : joined(mounted.root, rest).string());
}

Result<std::string> run_as(const User& user, std::vector<std::string> command) {
  return capture({.arguments = std::move(command),
                  .environment = Environment{},
                  .directory = "/",
                  .account = user.account.uid == ::geteuid() ? std::nullopt : std::optional(user.account)},
                 file_system_timeout);
}

Result<std::string> source_of(const Mount& mount, const User& user, const fs::path& scratch) {
  if (mount.kind == VolumeKind::memory || mount.kind == VolumeKind::rank_table) return "";
  if (mount.kind == VolumeKind::scratch) {
    if (::mkdir(scratch.c_str(), 0700) != 0 ||
        ::chown(scratch.c_str(), user.account.uid, user.account.gid) != 0)
      return fail_errno("cannot create " + scratch.string());
    return fs::canonical(scratch);
  }
  const auto path = mount.kind == VolumeKind::nfs ? find_nfs_path(mounts_of(::getpid()), mount.source)
                                                  : fs::path(mount.source);
  if (!path) return fail("this node has not mounted " + mount.source);
  if (mount.create) {
    if (auto created = run_as(user, {"mkdir", "-p", "--", *path}); !created) return created;
  }
  return run_as(user, {"realpath", "-e", "--", *path});
}

}  // namespace

Result<std::vector<Mount>> resolve_volumes(std::vector<Mount> mounts, const User& user,
                                           const fs::path& instance_folder) {
  int number = 0;
  for (Mount& mount : mounts) {
    auto source = source_of(mount, user, instance_folder / ("volume-" + std::to_string(++number)));
    if (!source) return fail("cannot mount " + mount.target + " for " + user.name + ": " + source.error());
    mount.source = std::move(*source);
  }
  return mounts;
}

std::optional<fs::path> find_nfs_path(const MountTable& node, const std::string& source) {
  const std::size_t path_start = source.find(":/") + 1;
  for (const MountedFileSystem& mounted : node) {
    if (!mounted.type.starts_with("nfs") || !mounted.source.starts_with(source.substr(0, path_start) + '/'))
      continue;
    if (const auto rest = below(mounted.source.substr(path_start), source.substr(path_start)))
      return joined(mounted.directory, *rest);
  }
  return std::nullopt;
}

std::string fingerprint_volumes(const MountTable& node, const std::vector<Mount>& resolved) {
  std::string lines;
  for (const Mount& mount : resolved) {
    std::string line;
    std::size_t deepest = 0;
    for (const MountedFileSystem& mounted : node) {
      const auto rest = below(mounted.directory, mount.source);
      if (!rest || mounted.directory.native().size() < deepest) continue;
      deepest = mounted.directory.native().size();
      line = fingerprint(mounted, *rest) + '\n';
    }
    lines += line;
  }
  return lines;
}

bool has_volumes(const MountTable& container, std::string_view fingerprints) {
  std::multiset<std::string, std::less<>> present;
  for (const MountedFileSystem& mounted : container) present.insert(fingerprint(mounted, "."));
  for (const std::string_view expected : text::lines(fingerprints)) {
    const auto found = present.find(expected);
    if (found == present.end()) return false;
    present.erase(found);
  }
  return true;
}

}  // namespace npuward
