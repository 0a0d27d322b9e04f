#pragma once

#include <map>

#include "config/settings.h"
#include "recovery/controller/records.h"

namespace npuward::controller {

// Quotas, members and secrets. A project that nobody has set up is open, and has no limit.
class Projects {
 public:
  [[nodiscard]] const ProjectRecord& find(const std::string& name) const;
  ProjectRecord& edit(const std::string& name);
  [[nodiscard]] const std::map<std::string, ProjectRecord>& records() const { return records_; }

  [[nodiscard]] bool is_member(const Principal& principal, const std::string& project) const;
  [[nodiscard]] bool is_open_to(const Principal& principal, const std::string& project) const;

  // Call it whenever the job's instances change.
  void account(const JobRecord& job);
  [[nodiscard]] int allocated(const std::string& project) const;
  // The error says what the job waits for.
  [[nodiscard]] Result<> check_quota(const JobRecord& job, const std::vector<int>& replicas, Duty duty) const;

  // The values of the secrets that the job names, by secret_id(). The error says what it waits for.
  [[nodiscard]] Result<Environment> secrets_for(const JobSpec& spec) const;

 private:
  std::map<std::string, ProjectRecord> records_;
  std::map<std::string, std::map<std::string, int>> npus_by_job_;  // By project.
};

inline std::string secret_id(const SecretKey& secret) { return secret.name + '/' + secret.key; }

}  // namespace npuward::controller
