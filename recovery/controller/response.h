#pragma once

// From troubles to a rung of the ladder, and the rungs that keep processes alive.

#include "recovery/controller/troubles.h"

namespace npuward::controller {

// Starts or re-plans a recovery if the troubles call for one. True if they do, or may in a moment.
bool respond(Job& job, std::vector<Trouble> troubles);

// The rung that a new incident would begin on.
Rung rung_for(const Job& job, const Trouble& trouble);

// The rung under way has failed: go on to the next.
void escalate(Job& job, const std::string& why);

// Replaces survivors that missed the deadline to leave their group. True if it did.
bool replace_overdue(Job& job);

void continue_regrouping(Job& job);
void continue_dumping(Job& job);

}  // namespace npuward::controller
