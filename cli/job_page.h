#pragma once

#include "cli/terminal.h"
#include "recovery/api.h"

namespace npuward {

void add_policy(Page& page, const JobPolicy& policy);
void add_incident(Page& page, const Incident& incident);
void add_job(Page& page, const JobDetail& job);

}  // namespace npuward
