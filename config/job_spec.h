#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/containers.h"
#include "config/record.h"
#include "config/time.h"

namespace npuward {

using Environment = std::map<std::string, std::string>;

enum class Framework { pytorch, mindspore, tensorflow };
NPUWARD_NAMES(Framework, "pytorch", "mindspore", "tensorflow")

enum class SubHealthyStrategy { ignore, grace_exit, force_exit, hot_switch };
NPUWARD_NAMES(SubHealthyStrategy, "ignore", "graceExit", "forceExit", "hotSwitch")

// The recovery ladder, from the top.
enum class Rung { retry, recover_in_place, recover, elastic_training, dump, exit };
NPUWARD_NAMES(Rung, "retry", "recover-in-place", "recover", "elastic-training", "dump", "exit")

enum class FaultScheduling { off, grace, force };
NPUWARD_NAMES(FaultScheduling, "off", "grace", "force")

enum class ProcessRecovery { off, on, pause };
NPUWARD_NAMES(ProcessRecovery, "off", "on", "pause")

struct JobPolicy {
  SubHealthyStrategy sub_healthy_strategy = SubHealthyStrategy::ignore;
  std::vector<Rung> recover_strategy{Rung::exit};  // In ladder order, ending in exit.
  ProcessRecovery process_recovery = ProcessRecovery::off;
  FaultScheduling fault_scheduling = FaultScheduling::off;
  bool pod_rescheduling = false;
  int fault_retry_times = 0;
  int backoff_limit = 0;  // 0: no limit.
  Duration grace_period = 30s;
  Duration wait_reschedule_timeout = 270s;
  bool all_workers_must_succeed = false;
  int standby_replicas = 0;              // Instances kept warm on spare nodes.
  std::optional<Duration> hang_timeout;  // Learned when absent.
  std::optional<Duration> log_timeout;   // Silent logs count as a hang only when this is set.
  bool straggler_is_sub_healthy = false;
  int stop_signal = 15;  // SIGTERM. What asks the ranks to save and stop.
  NPUWARD_RECORD(JobPolicy, sub_healthy_strategy, recover_strategy, process_recovery, fault_scheduling,
                 pod_rescheduling, fault_retry_times, backoff_limit, grace_period, wait_reschedule_timeout,
                 all_workers_must_succeed, standby_replicas, hang_timeout, log_timeout,
                 straggler_is_sub_healthy, stop_signal)
};

// The values of a container's `fieldRef` that exist outside Kubernetes.
// `index` counts within the role, and `hosts` are the addresses of the role that the variable's value names.
enum class PodField { address, node_name, pod_name, project, chips, uid, index, hosts };
NPUWARD_NAMES(PodField, "address", "nodeName", "podName", "project", "chips", "uid", "index", "hosts")

struct SecretKey {
  std::string name;
  std::string key;  // Empty: each key is a variable, named as this one is with the key for its final *.
  bool optional = false;
  NPUWARD_RECORD(SecretKey, name, key, optional)
};

// In `value` and in commands, $(NAME) stands for an earlier variable, as in Kubernetes.
struct Variable {
  std::string name;
  std::string value;
  std::optional<PodField> field;    // Stands in for `value`.
  std::optional<SecretKey> secret;  // So does this.
  NPUWARD_RECORD(Variable, name, value, field, secret)
};

// An init container.
struct Preparation {
  std::string name;
  std::vector<std::string> command;
  std::vector<Variable> variables;
  std::string directory;
  NPUWARD_RECORD(Preparation, name, command, variables, directory)
};

// Under any but Never, a failure restarts the job without spending fault-retry-times, up to backoffLimit.
enum class RestartPolicy { never, always, on_failure, exit_code };
NPUWARD_NAMES(RestartPolicy, "Never", "Always", "OnFailure", "ExitCode")

constexpr const char* host_name_label = "kubernetes.io/hostname";

enum class LabelTest { in, not_in, exists, does_not_exist, greater, less };
NPUWARD_NAMES(LabelTest, "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")

struct NodeRequirement {
  std::string key;
  LabelTest test = LabelTest::in;
  std::vector<std::string> values;
  NPUWARD_RECORD(NodeRequirement, key, test, values)
};
using NodeTerm = std::vector<NodeRequirement>;  // All must hold.

// One entry of replicaSpecs.
struct Role {
  std::string name;
  int replicas = 1;
  int npus = 0;                      // For each replica.
  std::vector<std::string> command;  // The container's command, then its args.
  std::vector<Variable> variables;
  std::string directory;
  std::vector<Preparation> preparation;
  RestartPolicy restart_policy = RestartPolicy::never;
  std::map<std::string, std::string> node_selector;  // With host-arch and accelerator-type.
  std::string image;                    // For nodes that have a container runtime, as are `mounts`.
  std::vector<NodeTerm> node_affinity;  // If there are any, one must hold.
  std::string chip_model;               // Such as "Ascend310P". Empty: any.
  bool completes_job = false;  // Once its replicas have succeeded, so has the job, and the rest are stopped.
  std::vector<Mount> mounts;
  NPUWARD_RECORD(Role, name, replicas, npus, command, variables, directory, preparation, restart_policy,
                 node_selector, image, node_affinity, chip_model, completes_job, mounts)
};

enum class TorAffinity { off, normal, large_model };
NPUWARD_NAMES(TorAffinity, "null", "normal-schema", "large-model-schema")

struct Topology {
  std::string layout;  // A name in config/layouts.h: the schedule_policy, else the accelerator-type. Empty:
                       // any chips.
  int sp_block = 0;    // NPUs in a logical SuperPoD. 0: not given.
  bool prefers_idlest_super_pod = false;
  TorAffinity tor_affinity = TorAffinity::off;
  bool keeps_replicas_apart = false;  // Else one without NPUs may share the node of one that has some.
  NPUWARD_RECORD(Topology, layout, sp_block, prefers_idlest_super_pod, tor_affinity, keeps_replicas_apart)
};

// What a batch system adds around the command.
struct BatchOptions {
  std::string queue = "default";
  int priority = 0;                  // Higher goes first.
  int min_available = 0;             // The fewest replicas that elastic training may shrink to. 0: one.
  std::optional<Duration> deadline;  // From the first start.
  Environment inputs;                // Variables whose paths must exist on each node.
  Environment outputs;               // Variables whose directories are created.
  std::string log_prefix;            // A directory: logs are also kept in PREFIX/JOB/.
  bool rank_table = false;           // Write hccl.json, and name it in RANK_TABLE_FILE.
  bool torchrun_shim = true;
  Environment identity;  // Variables that labels give every replica, such as APP_TYPE. They override ours.
  NPUWARD_RECORD(BatchOptions, queue, priority, min_available, deadline, inputs, outputs, log_prefix,
                 rank_table, torchrun_shim, identity)
};

enum class JobKind { ascend_job, volcano_job, deployment };
NPUWARD_NAMES(JobKind, "AscendJob", "Job", "Deployment")

// What `npuward run` asks a launcher to start.
struct RankCommand {
  std::string python;                  // Empty when `arguments` is a program of its own.
  std::vector<std::string> arguments;  // As they would follow `python -u`.
  Environment environment;
  std::string directory;
  int count = 1;
  std::vector<std::string> preload;  // Modules that standbys import. None: always start cold.
  int store_port = 0;                // 0: a new one for each generation.
  std::string log_directory;         // Empty: the instance's own.
  NPUWARD_RECORD(RankCommand, python, arguments, environment, directory, count, preload, store_port,
                 log_directory)
};

struct JobSpec {
  std::string name;
  std::string project = "default";
  Framework framework = Framework::pytorch;
  std::vector<Role> roles;  // The leader's first. Replica indexes follow this order.
  JobPolicy policy;
  std::string submitted_from;  // The working directory of roles that name none, on nodes where it exists.
  // For `npuward run` with no cluster: ranks in place of a command.
  std::optional<RankCommand> ranks;
  JobKind kind = JobKind::ascend_job;
  Topology topology;
  BatchOptions batch;
  NPUWARD_RECORD(JobSpec, name, project, framework, roles, policy, submitted_from, ranks, kind, topology,
                 batch)
};

int replica_count(const JobSpec& spec);
int npu_count(const JobSpec& spec);
const Role& role_of(const JobSpec& spec, int replica_index);

constexpr int most_replicas = 20'000;
// Every order carries the lists, so their cost grows with the square of the job's size.
constexpr int most_replicas_with_host_lists = 256;
constexpr int most_npus_per_replica = 64;
constexpr int most_retries = 1'000'000;
constexpr Duration longest_grace_period = 24h;

// "dump, Retry" gives retry, dump, exit: in ladder order, and always ending in exit.
// For a SubHealthyStrategy or any other single name, see parse_name in config/text.h.
Result<std::vector<Rung>> parse_recover_strategy(std::string_view text);

// A job's or a project's, as Kubernetes would accept it.
Result<> check_name(std::string_view name);
Result<> check_variable_name(std::string_view name);

// What must hold of any job, however it arrives: names, counts and limits.
Result<> check_job(const JobSpec& spec);

}  // namespace npuward
