#pragma once

// What a job makes of its silent nodes. Silence is not death.

#include "recovery/controller/troubles.h"

namespace npuward::controller {

// Nothing more is known against the member than that it does not answer.
bool is_only_silence(const Job& job, const Trouble& trouble);

// The members that we hear cannot go on without the silent ones, though none of them has failed.
bool is_held_up_by_silence(Job& job);

// Those that we hear have joined the generation, which they cannot do without the others.
bool has_resumed_despite_silence(const Job& job);

// When peers fail with no other cause, a member that has gone quiet is lost without waiting for nodeTimeout.
void weigh_peers_evidence(Job& job, std::vector<Trouble>& troubles);

// New members have come, and no old one has shown that its group has ended. Were the old ones all cut off,
// they would train on beside a generation of newcomers.
bool old_group_may_go_on(const Job& job);

// Whether the job can start again with no second copy. A silent member may still be saving.
bool members_have_stopped(Job& job);

// Tells the fleet which of the job's nodes may be powered off, and the job's history what came of it.
void answer_for_fences(Job& job);

}  // namespace npuward::controller
