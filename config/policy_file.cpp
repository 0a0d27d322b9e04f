#include "config/policy_file.h"

#include <algorithm>

#include "config/job_file.h"
#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

bool has_key(const std::filesystem::path& file, std::string_view key) {
  bool found = false;
  std::ignore = read_yaml_file(file, [&](const std::vector<Field>& documents) {
    found = std::ranges::any_of(documents, [&](const Field& root) { return root.is_mapping() && root[key]; });
  });
  return found;
}

}  // namespace

bool names_a_controller(const std::filesystem::path& file) { return has_key(file, "controller"); }

Result<Policies> load_policy_file(const std::filesystem::path& file, Policies usual) {
  if (has_key(file, "kind")) {
    return load_job_file(file).map([&](const JobFile& job) {
      return Policies{job.spec.policy, usual.breaker, usual.observe};
    });
  }
  if (has_key(file, "keyFile") || has_key(file, "listen") || has_key(file, "breaker")) {
    return load_controller_settings(file).map([&](const ControllerSettings& settings) {
      return Policies{usual.job, settings.breaker, settings.observe};
    });
  }
  const auto read = [&](const Field& root) {
    JobWarnings unused;
    read_policy([&](std::string_view key) { return root[key]; }, usual.job, unused);
    if (const Field grace = root["terminationGracePeriodSeconds"])
      usual.job.grace_period = grace.duration(0s);
    if (const Field observe = root["observe"]) usual.observe = observe.as(parse_switch);
  };
  return read_settings_file(file, read).map([&] { return usual; });
}

}  // namespace npuward
