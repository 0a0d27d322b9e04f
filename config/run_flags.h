#pragma once

// The command line of `npuward run`: torchrun's, and a few flags of our own.

#include <optional>
#include <string>
#include <vector>

#include "config/job_spec.h"
#include "config/settings.h"

namespace npuward {

// Where the nodes of a run meet.
struct Gathering {
  std::string host;
  int port = 0;
  int least_nodes = 1;
  int most_nodes = 1;
  std::optional<int> node_rank;  // Absent: the first node gives out the places.
  std::string own_address;       // Empty: the one that leads to `host`.
};

struct NodeRange {
  int least = 1;
  int most = 1;
};

struct RunFlags {
  RunFlags();

  bool help = false;
  bool quiet = false;
  bool verbose = false;
  bool debug = false;
  std::vector<std::string> script;  // And its arguments.
  bool as_module = false;
  bool no_python = false;
  std::string ranks_per_node;  // A number, auto, cpu or npu. Empty: not given.
  std::optional<NodeRange> nodes;
  int node_rank = 0;
  std::string master_address = "127.0.0.1";
  std::optional<int> master_port;
  std::string rendezvous_backend = "static";
  std::string rendezvous_endpoint;
  std::string local_address;
  std::string role = "default";
  std::string run_id = "none";
  std::string log_directory;
  std::vector<int> user_signals;  // They stop the run too.

  std::optional<std::string> npu_smi;
  Duration probe_interval = ProbeSettings{}.interval;
  std::vector<std::string> preload{"torch", "torch._dynamo"};
  std::string report_file;
  JobPolicy policy;
  std::vector<std::string> policy_flags;  // Those given, which a cluster job's own policy overrides.
};

// As torchrun does, it takes each flag's default from a variable: PET_NPROC_PER_NODE for --nproc-per-node.
Result<RunFlags> parse_run_flags(const std::vector<std::string>& arguments, const Environment& environment);

// Absent for a single node.
Result<std::optional<Gathering>> gathering_of(const RunFlags& flags);

std::string run_help();

}  // namespace npuward
