#include "recovery/controller/selectors.h"

#include <algorithm>
#include <climits>

#include "config/layouts.h"
#include "config/text.h"

namespace npuward::controller {
namespace {

std::string_view chip_name_of(const Node& node) {
  return node.health.chips.empty() ? std::string_view() : node.health.chips.front().name;
}

// With the labels that Kubernetes and MindCluster put on every node, unless an operator has set them.
std::string label_of(const Node& node, const std::string& key) {
  if (const std::string& label = node.label(key); !label.empty()) return label;
  if (key == host_name_label) return node.record.name;
  if (key == "kubernetes.io/os") return "linux";
  if (key == "kubernetes.io/arch") return node.label("host-arch") == "huawei-x86" ? "amd64" : "arm64";
  if (key == "workerselector") return "dls-worker-node";
  if (key == "node.kubernetes.io/npu.chip.name") return std::string(chip_name_of(node));
  const std::string_view model = key == "accelerator" ? chip_model_in(chip_name_of(node)) : "";
  return model.empty() ? "" : "huawei-" + std::string(model);
}

bool meets(const Node& node, const NodeRequirement& requirement) {
  const auto& [key, test, values] = requirement;
  if (test == LabelTest::exists || test == LabelTest::does_not_exist)
    return label_of(node, key).empty() == (test == LabelTest::does_not_exist);
  if (test == LabelTest::in || test == LabelTest::not_in) {
    const auto matches = [&](const std::string& value) {
      return matches_selector(node, requirement.key, value);
    };
    return std::ranges::any_of(values, matches) == (test == LabelTest::in);
  }
  const auto number = parse_integer(label_of(node, key), INT_MIN, INT_MAX);
  const auto bound = parse_integer(values.empty() ? "" : values.front(), INT_MIN, INT_MAX);
  return number && bound && (test == LabelTest::greater ? *number > *bound : *number < *bound);
}

}  // namespace

bool matches_selector(const Node& node, const std::string& key, const std::string& value) {
  const std::string label = label_of(node, key);
  const Layout* layout = label.empty() && key == "accelerator-type" ? find_layout(value) : nullptr;
  return layout == nullptr ? label == value : layout->node_size == std::ssize(node.health.chips);
}

bool matches_affinity(const Node& node, const std::vector<NodeTerm>& affinity) {
  return affinity.empty() || std::ranges::any_of(affinity, [&](const NodeTerm& term) {
           return std::ranges::all_of(term, [&](const NodeRequirement& each) { return meets(node, each); });
         });
}

bool has_chip_model(const Node& node, std::string_view model) {
  const std::string_view own = model.empty() ? "" : chip_model_in(chip_name_of(node));
  return own.empty() || own == model;
}

}  // namespace npuward::controller
