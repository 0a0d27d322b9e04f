#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "config/job_spec.h"

namespace npuward {

struct JobFile {
  JobSpec spec;                // With no obstacle, it has passed check_job.
  bool names_project = false;  // Otherwise spec.project is only the default.
  std::vector<std::string> warnings;
  // Why a sound file cannot run here, such as a command that is left to the image. It is also a warning.
  std::string obstacle;
};

// YAML or JSON that holds one job, perhaps among other Kubernetes objects.
Result<JobFile> load_job_file(const std::filesystem::path& file);
Result<JobFile> parse_job_file(std::string_view bytes, const std::string& file_name);

}  // namespace npuward
