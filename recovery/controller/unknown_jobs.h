#pragma once

// Jobs that the records cannot speak for: those that they lack, and those of a restored backup. They are left
// alone.

#include "recovery/controller/job.h"

namespace npuward::controller {

// Each job that nodes report and `is_known` denies, with what the reports tell of it.
std::vector<JobDetail> find_unknown_jobs(const Fleet& fleet,
                                         const std::function<bool(const std::string& uuid)>& is_known);

// For a backup's copy of a job. By the time it is restored, the job may have moved, run or ended.
void mark_unconfirmed(JobRecord& job);
// Takes the job up again once every member shows that nothing has happened to it since the backup.
void try_to_confirm(Job& job);
void show_if_unconfirmed(const JobRecord& job, JobSummary& summary);

}  // namespace npuward::controller
