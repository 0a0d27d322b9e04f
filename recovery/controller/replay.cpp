#include "recovery/controller/replay.h"

#include "recovery/controller/lifecycle.h"

namespace npuward::controller {
namespace {

// A deadline this close to a recorded look was that look.
constexpr Duration timer_slack = 1s;

class Reenactment {
 public:
  Reenactment(const Recording& recording, const Policies& policies)
      : fleet_(Duration::max(), policies.breaker, policies.observe, recording.can_fence),
        policy_(policies.job),
        quota_(recording.quota) {}

  void set(const Frame& frame) {
    if (frame.job) {
      // Only what a request changed in the policy is taken over.
      const auto asked = frame.job->spec.policy.process_recovery;
      if (std::exchange(process_recovery_, asked).value_or(asked) != asked) policy_.process_recovery = asked;
      job_ = *frame.job;
      job_.spec.policy = policy_;
      fleet_.projects.edit(job_.spec.project).quota = quota_;
      fleet_.projects.account(job_);
    }
    if (frame.breaker) fleet_.breaker.record = *frame.breaker;
    for (const Node& node : frame.nodes) fleet_.enlist(frame.time, node.record.name) = node;
    for (const InstanceRecord& instance : job_.instances)
      fleet_.enlist(frame.time, instance.node).claims[instance.id] = {job_.uuid, instance.chips,
                                                                      job_.spec.topology.tor_affinity};
    held_back_by_ = frame.held_back_by;
  }

  std::vector<std::string> decide(Time now) {
    const JobRecord before = job_;
    Chronicle unused;
    Job job(now, job_, fleet_, unused);
    job.held_back_by = held_back_by_;
    advance(job, slow_);
    wake_ = job.wake();
    return decisions_between(before, job_);
  }

  [[nodiscard]] Time wake() const { return wake_; }

 private:
  Fleet fleet_;
  JobPolicy policy_;
  std::optional<int> quota_;
  std::optional<ProcessRecovery> process_recovery_;
  JobRecord job_;
  SlowRanks slow_;
  std::string held_back_by_;
  Time wake_ = Time::max();
};

}  // namespace

Result<Policies> policies_of(const Recording& recording) {
  const std::optional<JobRecord> job = recording.frames.empty() ? std::nullopt : recording.frames.front().job;
  if (!job) return fail("it is not the recording of an incident");
  const BreakerView& breaker = recording.breaker;
  return Policies{job->spec.policy,
                  {.enabled = breaker.state != BreakerState::off,
                   .nodes = breaker.limit,
                   .percent = 0,
                   .window = breaker.window},
                  recording.observe};
}

Replay replay(const Recording& recording, const Policies& policies) {
  const Frame& first = recording.frames.at(0);
  const JobSpec spec = first.job.value_or(JobRecord{}).spec;
  Replay outcome{.project = spec.project,
                 .job = spec.name,
                 .incident = recording.incident,
                 .cause = recording.cause,
                 .cut_short = recording.cut_short};
  Reenactment stage(recording, policies);
  const auto agrees = [&](Time now, const std::vector<std::string>& recorded) {
    std::vector<std::string> replayed = stage.decide(now);
    if (replayed != recorded) {
      outcome.difference = {now - first.time, recorded, std::move(replayed)};
    } else if (!recorded.empty()) {
      outcome.same.push_back({now - first.time, recorded});
    }
    return !outcome.difference;
  };
  std::optional<Time> due;
  for (const Frame& frame : recording.frames) {
    while (stage.wake() < std::min(frame.time, due.value_or(frame.time)) - timer_slack) {
      if (!agrees(stage.wake(), {})) return outcome;
    }
    due = frame.next_look;
    stage.set(frame);
    if (!agrees(frame.time, frame.decisions)) break;
  }
  return outcome;
}

}  // namespace npuward::controller
