#pragma once

// One incident, one recovery, one charge.

#include "recovery/controller/troubles.h"

namespace npuward::controller {

RestartPolicy restart_policy_of(const Job& job, const Trouble& trouble);
Incident incident_for(const Trouble& trouble, std::string rule);

// Opens an incident for the culprit or joins the one under way, and settles who pays.
void assign_blame(Job& job, const Trouble& culprit);

// The latest incident was the hardware's doing after all: refunds what was charged before that was known.
void blame_hardware(Job& job, const Trouble& trouble);

// Makes charges final once every member's chips have been probed. False while a probe is outstanding.
bool settle_charges(Job& job);

// Counts a reschedule against backoffLimit. False, with a verdict, if that is one too many.
bool count_reschedule(Job& job);

}  // namespace npuward::controller
