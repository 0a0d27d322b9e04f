#pragma once

// The inputs of one incident's decisions, from which replay.h makes them again.

#include "recovery/controller/job.h"

namespace npuward::controller {

// One look at the job. What is absent is as the previous frame left it.
struct Frame {
  Time time;
  std::optional<JobRecord> job;  // At first, and when a request has changed it.
  std::vector<Node> nodes;
  std::optional<BreakerRecord> breaker;
  std::string held_back_by;
  std::vector<std::string> decisions;
  std::optional<Time> next_look;  // When it was due, which a controller that stalls does not keep to.
  NPUWARD_RECORD(Frame, time, job, nodes, breaker, held_back_by, decisions, next_look)
};

struct Recording {
  int incident = 0;
  std::string cause;
  bool observe = false;
  bool can_fence = false;
  BreakerView breaker;       // For its limits, which depend on the size of the whole fleet.
  std::optional<int> quota;  // What the project's other jobs had left of it.
  std::vector<Frame> frames;
  bool cut_short = false;
  NPUWARD_RECORD(Recording, incident, cause, observe, can_fence, breaker, quota, frames, cut_short)
};

// What has been decided between two states of a job, in words that do not depend on the time.
std::vector<std::string> decisions_between(const JobRecord& before, const JobRecord& after);

// Keeps the job's nodes and a few spares, without secrets or what other jobs have said.
class Recorder {
 public:
  struct Inputs {
    const JobRecord& job;
    const BreakerRecord& breaker;
    bool was_asked = false;  // A request changed the job just before.
  };
  // Call it after each decision, with the job and the breaker as they were before it.
  void add(const Job& job, const Inputs& before);
  [[nodiscard]] const Recording& recording() const { return recording_; }

 private:
  void begin(const Job& job);
  void add_if_changed(const Node& node, const std::string& job, Frame& frame);

  Recording recording_;
  std::set<std::string> names_;
  std::map<std::string, std::pair<std::size_t, std::size_t>> latest_;  // A node's frame, and its place there.
  BreakerRecord breaker_;
  std::size_t size_ = 0;  // In nodes and frames.
};

}  // namespace npuward::controller
