#include "daemon/kube/calls.h"

#include <fmt/chrono.h>
#include <sodium.h>

#include "daemon/wire/codec_definitions.h"
#include "recovery/kube/node_marks.h"

namespace npuward {

NPUWARD_TEXT_CODEC(kube::Eviction)

namespace kube {
namespace {

constexpr std::size_t longest_event_message = 1024;

std::string timestamp(Time time, bool with_microseconds = false) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%FT%T}{}Z", fmt::gmtime(static_cast<std::time_t>(seconds.time_since_epoch().count())),
                     with_microseconds ? fmt::format(".{:06}", (time - seconds).count()) : "");
}

std::int64_t whole_seconds(Duration duration) {
  return std::chrono::ceil<std::chrono::seconds>(duration).count();
}

std::string in_base64(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                    bytes.size(), sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return text;
}

std::string leases_path(const KubeSettings& settings) {
  return fmt::format("/apis/coordination.k8s.io/v1/namespaces/{}/leases", settings.name_space);
}

}  // namespace

std::string lease_path(const KubeSettings& settings) { return leases_path(settings) + '/' + settings.name; }

Call claim_call(const KubeSettings& settings, const Election::Claim& claim, const std::string& holder,
                Time now) {
  const std::string& version = claim.replaces.metadata.resource_version;
  Json lease;
  lease["metadata"]["name"] = settings.name;
  lease["metadata"]["resourceVersion"] = version;
  lease["metadata"]["annotations"][term_annotation] = std::to_string(claim.term);
  lease["spec"]["holderIdentity"] = holder;
  lease["spec"]["leaseDurationSeconds"] = whole_seconds(settings.lease_duration);
  lease["spec"]["renewTime"] = timestamp(now, true);
  if (!claim.is_renewal) {
    lease["spec"]["acquireTime"] = timestamp(now, true);
    lease["spec"]["leaseTransitions"] = version.empty() ? 0 : claim.replaces.spec.lease_transitions + 1;
  }
  if (version.empty()) return {Verb::create, leases_path(settings), json_text(lease)};
  return {Verb::merge_patch, lease_path(settings), json_text(lease)};
}

Call secret_call(const Metadata& metadata, const Strings& values) {
  Json secret;
  secret["metadata"]["name"] = metadata.name;
  secret["metadata"]["resourceVersion"] = metadata.resource_version;
  secret["metadata"]["labels"] = as_json(metadata.labels);
  for (const auto& [key, value] : values) secret["data"][key] = in_base64(value);
  const std::string secrets = fmt::format("/api/v1/namespaces/{}/secrets", metadata.namespace_);
  if (metadata.resource_version.empty()) return {Verb::create, secrets, json_text(secret)};
  return {Verb::replace, secrets + '/' + metadata.name, json_text(secret)};
}

std::string secret_value(const DataObject& secret, const std::string& key) {
  if (!secret.data.contains(key)) return "";
  const std::string& text = secret.data.at(key);
  std::string bytes(text.size(), '\0');
  std::size_t size = 0;
  const int error =
      sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(),
                        text.size(), nullptr, &size, nullptr, sodium_base64_VARIANT_ORIGINAL);
  return bytes.substr(0, error == 0 ? size : 0);
}

Call taints_call(const Node& node, const std::vector<Taint>& taints) {
  Json patch;
  patch["metadata"]["resourceVersion"] = node.metadata.resource_version;
  patch["spec"]["taints"] = as_json(taints);
  return {Verb::merge_patch, "/api/v1/nodes/" + node.metadata.name, json_text(patch)};
}

Call condition_call(const Node& node, const std::optional<Condition>& condition, Time now) {
  Json entry = Json::object();
  if (condition) {
    entry = as_json(*condition);
    entry["lastHeartbeatTime"] = timestamp(now);
    if (marks_on(node).condition.value_or(Condition{}).status != condition->status)
      entry["lastTransitionTime"] = timestamp(now);
  } else {
    entry["type"] = condition_type;
    entry["$patch"] = "delete";
  }
  Json patch;
  patch["status"]["conditions"].push_back(entry);
  return {Verb::strategic_patch, "/api/v1/nodes/" + node.metadata.name + "/status", json_text(patch)};
}

Call eviction_call(const EvictPod& evict) {
  Json options;
  // Its successor can have the same name.
  options["preconditions"]["uid"] = evict.pod.uid;
  if (evict.grace) options["gracePeriodSeconds"] = whole_seconds(*evict.grace);
  if (evict.manner == EvictPod::Manner::dry_run) options["dryRun"].push_back("All");
  const std::string pod = fmt::format("/api/v1/namespaces/{}/pods/{}", evict.pod.namespace_, evict.pod.name);
  if (evict.manner == EvictPod::Manner::force) return {Verb::remove, pod, json_text(options)};
  Json eviction;
  eviction["apiVersion"] = "policy/v1";
  eviction["kind"] = "Eviction";
  eviction["metadata"]["name"] = evict.pod.name;
  eviction["deleteOptions"] = options;
  return {Verb::create, pod + "/eviction", json_text(eviction)};
}

Call event_call(const Reference& about, const JobEvent& event) {
  Json body;
  body["metadata"]["generateName"] = "npuward-";
  body["involvedObject"] = as_json(about);
  body["type"] = name_of(event.kind);
  body["reason"] = event.reason;
  body["message"] = event.message.substr(0, longest_event_message);
  body["source"]["component"] = "npuward";
  body["firstTimestamp"] = timestamp(event.time);
  body["lastTimestamp"] = timestamp(event.time);
  body["count"] = 1;
  const std::string name_space = about.namespace_.empty() ? "default" : about.namespace_;
  return {Verb::create, "/api/v1/namespaces/" + name_space + "/events", json_text(body)};
}

}  // namespace kube
}  // namespace npuward
