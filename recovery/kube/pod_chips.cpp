#include "recovery/kube/pod_chips.h"

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward::kube {
namespace {

constexpr const char* mounted_chips = "huawei.com/AscendReal";

// "Ascend910-0,Ascend910-1"
std::vector<PhysicalId> parse_chips(std::string_view list) {
  std::vector<PhysicalId> chips;
  for (const std::string_view name : split_list(list)) {
    if (const auto id = parse_integer(name.substr(name.rfind('-') + 1), 0, 65535))
      chips.push_back(PhysicalId{*id});
  }
  return chips;
}

}  // namespace

int npus_of(const Container& container) {
  int count = 0;
  for (const auto& [resource, amount] : container.resources.limits) {
    if (is_npu_resource(resource)) count += parse_integer(amount, 0, most_npus_per_replica).value_or(0);
  }
  return count;
}

int npus_of(const Pod& pod) {
  int count = 0;
  for (const Container& container : pod.spec.containers) count += npus_of(container);
  return count;
}

std::vector<PhysicalId> annotated_chips(const Pod& pod) {
  const Strings& annotations = pod.metadata.annotations;
  if (annotations.contains(mounted_chips)) return parse_chips(annotations.at(mounted_chips));
  for (const Container& container : pod.spec.containers) {
    for (const auto& [resource, amount] : container.resources.limits) {
      if (is_npu_resource(resource) && annotations.contains(resource))
        return parse_chips(annotations.at(resource));
    }
  }
  return {};
}

}  // namespace npuward::kube
