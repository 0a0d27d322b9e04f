#pragma once

// Changes of membership that every strategy shares.

#include "recovery/controller/job.h"

namespace npuward::controller {

// The spec's replicas that no member serves.
std::vector<int> missing_replicas(const Job& job);

// Gives each replica an instance with that duty: its backup or a standby if there is one, else a new one.
Result<> fill(Job& job, const std::vector<int>& replicas, Duty duty);

// The seat of `replica` if it trained with the present members.
Seat seat_among_members(const Job& job, int replica);

// Whether the instance can serve the next generation's store.
bool can_host(const Job& job, const InstanceRecord& instance);
// Numbers the next generation, with its store on `host`.
void open_generation(Job& job, const InstanceRecord& host);

// Orders the members to train in a new generation, once all their launchers are up. False until then.
bool start_generation(Job& job);

enum class StopStyle { graceful, after_failure, forced };
void stop_members(Job& job, StopStyle style);

PodView view_of(const JobSpec& spec, const InstanceRecord& instance);

}  // namespace npuward::controller
