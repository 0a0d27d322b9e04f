#pragma once

// How a job comes to its end.

#include "recovery/controller/job.h"

namespace npuward::controller {

void finish(Job& job, Verdict verdict);

// Acts on the replicas that have succeeded. True if that has ended the generation.
bool finish_if_succeeded(Job& job);

// Stops a job that has outlasted activeDeadlineSeconds.
void enforce_deadline(Job& job);

// Lets go of each replica that was left to finish, once it has.
void release_finished(Job& job);

void cancel(Job& job, const std::string& by, bool force);

}  // namespace npuward::controller
