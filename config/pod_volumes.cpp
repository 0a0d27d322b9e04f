#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

// Absent for a kind that only Kubernetes can supply.
std::optional<Mount> read_volume(const Field& volume) {
  // The Ascend Operator would write hccl.json there.
  if (word_in(volume["name"]) == "ranktable") return Mount{.kind = VolumeKind::rank_table, .read_only = true};
  if (const Field host = volume["hostPath"]) {
    return Mount{.source = host["path"].word(),
                 .create = same_word(word_in(host["type"]), "DirectoryOrCreate")};
  }
  if (const Field nfs = volume["nfs"]) {
    return Mount{.kind = VolumeKind::nfs,
                 .source = nfs["server"].word() + ':' + nfs["path"].word(),
                 .read_only = nfs["readOnly"] && nfs["readOnly"].as(parse_switch)};
  }
  // As in Kubernetes, a volume that has only a name is an emptyDir.
  const auto is_other_kind = [](const Field& entry) {
    return !same_word(entry.key(), "name") && !same_word(entry.key(), "emptyDir");
  };
  if (std::ranges::any_of(volume.entries(), is_other_kind)) return std::nullopt;
  const bool in_memory = same_word(word_in(volume["emptyDir"]["medium"]), "Memory");
  return Mount{.kind = in_memory ? VolumeKind::memory : VolumeKind::scratch};
}

}  // namespace

std::vector<Mount> read_mounts(const JobDraft::Pod& pod, JobWarnings& warnings) {
  std::vector<Mount> mounts;
  const std::vector<Field> volumes = pod.spec["volumes"].items();
  for (const Field& wanted : pod.container["volumeMounts"].items()) {
    const std::string name = word_in(wanted["name"]);
    const auto volume =
        std::ranges::find_if(volumes, [&](const Field& each) { return word_in(each["name"]) == name; });
    auto mount = volume == volumes.end() ? std::nullopt : read_volume(*volume);
    if (!mount) {
      warnings.add(wanted, fmt::format("the volume {} is not mounted: {}", in_quotes(name),
                                       volume == volumes.end() ? "the pod has none of that name"
                                                               : "only hostPath, nfs and emptyDir are"));
      wanted.dismiss();
      continue;
    }
    mount->target = (std::filesystem::path("/") / wanted["mountPath"].word()).lexically_normal();
    if (const Field read_only = wanted["readOnly"]) mount->read_only |= read_only.as(parse_switch);
    if (const std::string part = word_in(wanted["subPath"]); !part.empty() && !mount->source.empty())
      mount->source += '/' + part;
    mounts.push_back(std::move(*mount));
  }
  pod.spec["volumes"].dismiss();
  return mounts;
}

}  // namespace npuward
