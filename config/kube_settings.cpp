#include "config/kube_settings.h"

#include "config/job_spec.h"
#include "config/settings_fields.h"
#include "config/text.h"

namespace npuward {
namespace {

std::string read_object_name(const Field& field) {
  std::string name = read_word(field);
  if (const auto checked = check_name(name); !checked) field.reject(checked.error());
  return name;
}

OwnedJobSettings read_owned_jobs(const Field& section) {
  OwnedJobSettings settings;
  if (const Field program = section["program"]) settings.program = read_word(program);
  if (const Field directory = section["socketDirectory"]) settings.socket_directory = read_word(directory);
  if (const Field volcano = section["volcano"]) settings.volcano = volcano.as(parse_switch);
  settings.image = read_word(section["image"]);
  return settings;
}

}  // namespace

KubeSettings read_kube_settings(const Field& section, const std::filesystem::path& file) {
  KubeSettings settings;
  if (const Field server = section["server"]) settings.credentials.server = read_word(server);
  if (const Field ca = section["caFile"]) settings.credentials.ca_file = read_path(ca, file);
  if (const Field token = section["tokenFile"]) settings.credentials.token_file = read_path(token, file);
  if (const Field name = section["name"]) settings.name = read_object_name(name);
  if (const Field lease = section["leaseDuration"]) settings.lease_duration = lease.duration(3s);
  if (const Field grace = section["graceOverTime"]) settings.grace_over_time = grace.duration(2s);
  if (const Field beside = section["besideMindCluster"]) {
    constexpr auto choices = std::to_array<std::string_view>({"observe", "act"});
    settings.yields_to_mind_cluster = beside.as([&](auto typed) { return parse_word(typed, choices); }) == 0;
  }
  if (const Field owned = section["ascendJobs"]) settings.owned_jobs = read_owned_jobs(owned);
  settings.name_space = read_object_name(section["namespace"]);
  return settings;
}

}  // namespace npuward
