// What a pod says of where it may run, beyond its nodeSelector.

#include <algorithm>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr std::string_view required = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view preferred = "preferredDuringSchedulingIgnoredDuringExecution";

NodeRequirement read_requirement(const Field& expression, std::string key) {
  NodeRequirement requirement{.key = std::move(key),
                              .test = expression["operator"].as(parse_name<LabelTest>)};
  for (const Field& value : expression["values"].items()) requirement.values.push_back(value.word());
  const bool needs_values =
      requirement.test != LabelTest::exists && requirement.test != LabelTest::does_not_exist;
  if (needs_values && requirement.values.empty()) expression["values"].reject("a list of values is needed");
  return requirement;
}

NodeTerm read_term(const Field& term) {
  NodeTerm requirements;
  for (const Field& expression : term["matchExpressions"].items())
    requirements.push_back(read_requirement(expression, expression["key"].word()));
  for (const Field& expression : term["matchFields"].items()) {
    if (expression["key"].word() != "metadata.name") expression["key"].reject("must be metadata.name");
    requirements.push_back(read_requirement(expression, host_name_label));
  }
  if (requirements.empty()) term["matchExpressions"].require("a requirement is needed");
  return requirements;
}

bool names_job(const Field& selector, const std::string& job) {
  std::vector<Field> values = selector["matchLabels"].entries();
  for (const Field& expression : selector["matchExpressions"].items()) {
    if (same_word(word_in(expression["operator"]), "In"))
      std::ranges::copy(expression["values"].items(), std::back_inserter(values));
  }
  return std::ranges::any_of(values, [&](const Field& value) { return word_in(value) == job; });
}

// The usual rule keeps a job's own pods on different nodes.
void read_anti_affinity(JobDraft& draft, const Field& rules) {
  for (const Field& rule : rules[required].items()) {
    draft.spec.topology.keeps_replicas_apart = true;
    if (word_in(rule["topologyKey"]) != host_name_label || !names_job(rule["labelSelector"], draft.spec.name))
      draft.warnings.add(rule, "podAntiAffinity only keeps this job's own replicas on different nodes");
    rule.dismiss();
  }
}

}  // namespace

void read_affinity(JobDraft& draft, const Field& pod_spec, Role& role) {
  if (const std::string node = word_in(pod_spec["nodeName"]); !node.empty())
    role.node_selector[host_name_label] = node;
  const Field affinity = pod_spec["affinity"];
  for (const Field& term : affinity["nodeAffinity"][required]["nodeSelectorTerms"].items())
    role.node_affinity.push_back(read_term(term));
  read_anti_affinity(draft, affinity["podAntiAffinity"]);
  for (const std::string kind : {"nodeAffinity", "podAntiAffinity"}) {
    if (const Field wishes = affinity[kind][preferred]) {
      draft.warnings.no_effect("preferred " + kind);
      wishes.dismiss();
    }
  }
}

}  // namespace npuward
