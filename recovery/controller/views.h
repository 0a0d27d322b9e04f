#pragma once

// Records as users see them.

#include "recovery/controller/job.h"

namespace npuward::controller {

JobSummary summarize(const Job& job);
// With only the latest incident, and no events: those are in the history.
JobDetail detail(const Job& job);
NodeView view_of(const Node& node);

}  // namespace npuward::controller
