#pragma once

#include <string>

#include "config/job_spec.h"

namespace npuward {

// MindSpore waits for a scheduler as soon as it sees MS_ROLE or MS_SCHED_HOST.
bool lacks_mindspore_scheduler(const JobSpec& spec);

// Whether npuward's value of the variable holds over one that the job's file gives.
bool overrides_variable(const JobSpec& spec, const std::string& name);

}  // namespace npuward
