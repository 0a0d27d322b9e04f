#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/job_readers.h"
#include "config/layouts.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr auto architectures = std::to_array<std::string_view>({"huawei-arm", "huawei-x86"});
constexpr auto super_pod_fits = std::to_array<std::string_view>({"idlest"});

// A selector of which a job has one value: the first role's to give it.
Field common_selector(JobDraft& draft, const std::string& key) {
  Field first = vacant_field();
  for (std::size_t index = 0; index < draft.pods.size(); ++index) {
    const Field own = draft.pods[index].spec["nodeSelector"][key];
    if (word_in(own).empty()) continue;
    draft.spec.roles[index].node_selector.erase(own.key());
    draft.spec.roles[index].node_selector[key] = in_lower_case(own.word());
    if (!first) first = own;
    if (!same_word(own.text(), first.word())) {
      draft.warnings.add(own, fmt::format("{} is {} here and {} on line {}; a job should have one", key,
                                          own.word(), first.word(), first.line()));
    }
  }
  return first;
}

void read_selectors(JobDraft& draft) {
  for (std::size_t index = 0; index < draft.pods.size(); ++index) {
    for (const Field& selector : draft.pods[index].spec["nodeSelector"].entries())
      draft.spec.roles[index].node_selector[selector.key()] = word_in(selector);
  }
  if (const Field architecture = common_selector(draft, "host-arch")) {
    if (const auto known = parse_word(architecture.text(), architectures); !known)
      draft.warnings.add(architecture, "host-arch " + known.error());
  }
}

void read_layout(JobDraft& draft) {
  const Field type = common_selector(draft, "accelerator-type");
  const Field policy = draft.setting("huawei.com/schedule_policy");
  const Field named = policy ? policy : type;
  if (!named) return;
  const std::string name = in_lower_case(named.word());
  const Layout* layout = find_layout(name);
  if (layout == nullptr) {
    // Newer servers bring new names, often of the same form, and any word may label a node.
    const bool has_usual_form = name.starts_with("chip") && name.find("-node") != std::string::npos;
    const std::string hint = suggestion(name, layout_names());
    if (policy && !has_usual_form && !hint.empty()) policy.reject(parse_word(name, layout_names()).error());
    draft.warnings.add(named,
                       fmt::format("{} {} is not a known layout, so any free chips will do{}{}", named.key(),
                                   in_quotes(name), policy ? "" : ", on nodes with that label", hint));
    return;
  }
  draft.spec.topology.layout = name;
  const bool is_distributed = replicas_with_npus(draft.spec) > 1;
  for (std::size_t index = 0; index < draft.pods.size(); ++index) {
    const int npus = draft.spec.roles[index].npus;
    const auto fits = check_npu_count(*layout, npus, is_distributed);
    if (fits) continue;
    const Field resources = draft.pods[index].container["resources"];
    // Published one-server files pair an accelerator-type with a larger server's count.
    if (policy || is_distributed || npus <= layout->node_size) resources.reject(fits.error());
    draft.warnings.add(resources, fits.error() + "; so accelerator-type only selects the node");
    draft.spec.topology.layout.clear();
  }
}

}  // namespace

void read_topology(JobDraft& draft) {
  read_selectors(draft);
  read_layout(draft);
  // These are MindCluster's, and would otherwise be taken for slips of keys that we do read.
  for (const char* key : {"ra-block", "podAffinity"}) {
    if (draft.setting(key)) draft.warnings.no_effect(key);
  }
  Topology& topology = draft.spec.topology;
  if (const Field affinity = draft.setting("tor-affinity"))
    topology.tor_affinity = affinity.as(parse_name<TorAffinity>);
  if (const Field fit = draft.setting("sp-fit"))
    topology.prefers_idlest_super_pod =
        fit.as([](auto typed) { return parse_word(typed, super_pod_fits); }) == 0;
  if (const Field block = draft.setting("sp-block")) {
    topology.sp_block = block.integer(1, most_replicas * most_npus_per_replica);
    const auto fits = check_sp_block(draft.spec);
    if (fits) return;
    if (replicas_with_npus(draft.spec) > 1) block.reject(fits.error());
    // One replica is one block, whatever the file says.
    draft.warnings.add(block, fits.error());
    topology.sp_block = npu_count(draft.spec);
  }
}

}  // namespace npuward
