// Times the controller's core from a job's submission to the action that stores its placement.
// Exits with 1 if a job is not placed, or if 5,000 replicas on 10,000 nodes take over a second.

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <stdexcept>

#include "recovery/controller/controller_core.h"

namespace npuward::controller {
namespace {

constexpr int runs = 5;
constexpr int nodes_per_super_pod = 48;
constexpr int nodes_per_leaf = 32;
constexpr int target_replicas = 5000;
constexpr double target_ms = 1000;

struct Shape {
  std::string_view name;
  int chips = 0;
  int npus = 0;
  Topology topology;
};

// One node in a hundred is SubHealthy.
NodeReport report_of(int node, int chips) {
  NodeReport report{.stamp = {1, 1},
                    .health = {.state = NodeState::healthy},
                    .hands_off = false,
                    .labels = {{"host-arch", "huawei-arm"},
                               {"npuward.io/super-pod", std::to_string(node / nodes_per_super_pod)},
                               {"npuward.io/tor", std::to_string(node / nodes_per_leaf)}}};
  for (int id = 0; id < chips; ++id) {
    report.health.chips.push_back(
        {.card = CardId{id}, .logic_id = LogicId{id}, .physical_id = PhysicalId{id}, .health = "OK"});
  }
  if (node % 100 == 0) add_fault(report.health, LogicId{0}, {.level = FaultLevel::sub_health});
  return report;
}

class Cluster {
 public:
  Cluster(int nodes, const Shape& shape) : shape_(shape) {
    for (int node = 0; node < nodes; ++node)
      core_.handle({}, NodeReported{fmt::format("node-{}", node), report_of(node, shape.chips)});
    (void)core_.decide({});
  }

  double submit(const std::string& name, int replicas, bool should_fit) {
    const Role role{.name = "Worker",
                    .replicas = replicas,
                    .npus = shape_.npus,
                    .command = {"train"},
                    .node_selector = {{"host-arch", "huawei-arm"}}};
    const double ms = time(Asked{1,
                                 {"bench", Access::user},
                                 SubmitJob{{.name = name, .roles = {role}, .topology = shape_.topology}},
                                 name});
    const auto persist = std::ranges::find_if(actions_, is<Persist>);
    if (persist == actions_.end()) throw std::runtime_error("job " + name + " was refused");
    const auto& job = std::get<JobRecord>(std::get<Persist>(*persist).stored.record);
    if (std::ssize(job.instances) != (should_fit ? replicas : 0))
      throw std::runtime_error(
          fmt::format("job {} has {} instances: {}", name, job.instances.size(), job.waits_for));
    return ms;
  }

  double send_orders(const std::string& name, int replicas) {
    const double ms = time(Persisted{"job/" + name, true});
    if (std::ranges::count_if(actions_, is<Send>) != replicas) throw std::runtime_error("orders are missing");
    return ms;
  }

 private:
  template <class Kind>
  static bool is(const Action& action) {
    return std::holds_alternative<Kind>(action);
  }

  // In CPU time: the core has one thread, and waits for nothing.
  double time(Event event) {
    actions_.clear();
    const std::clock_t began = std::clock();
    core_.handle({}, std::move(event));
    actions_ = core_.decide({});
    return 1000.0 * static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
  }

  const Shape& shape_;
  Core core_{{}, {}};
  std::vector<Action> actions_;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Gives the time to place.
double measure(const Shape& shape, int replicas) {
  std::vector<double> placed;
  std::vector<double> ordered;
  std::vector<double> small;
  std::vector<double> refused;
  const int nodes = 2 * replicas;
  for (int run = 0; run < runs; ++run) {
    Cluster cluster(nodes, shape);
    placed.push_back(cluster.submit("large", replicas, true));
    ordered.push_back(cluster.send_orders("large", replicas));
    small.push_back(cluster.submit("small", 10, true));
    refused.push_back(cluster.submit("too-large", nodes, false));
  }
  fmt::print("{:<10}{:>9}{:>8}{:>10.1f}{:>12.1f}{:>11.1f}{:>10.1f}{:>12.1f}\n", shape.name, replicas, nodes,
             median(placed), median(placed) * 1000 / replicas, median(ordered), median(small),
             median(refused));
  return median(placed);
}

bool meets_target() {
  const std::vector<Shape> shapes{
      {"plain", 8, 8, {}},
      {"rings", 16, 12, {.layout = "chip8-node16"}},
      {"SuperPoD", 16, 16, {.layout = "chip2-node16-sp", .sp_block = 10 * 16}},
      {"leaf", 8, 8, {.layout = "chip8-node8", .tor_affinity = TorAffinity::large_model}}};
  fmt::print("{:<10}{:>9}{:>8}{:>10}{:>12}{:>11}{:>10}{:>12}\n", "job", "replicas", "nodes", "place ms",
             "us/replica", "orders ms", "small ms", "refusal ms");
  bool meets = true;
  for (const Shape& shape : shapes) {
    for (const int replicas : {1250, 2500, target_replicas, 10'000})
      meets &= measure(shape, replicas) <= target_ms || replicas > target_replicas;
  }
  return meets;
}

}  // namespace
}  // namespace npuward::controller

int main() {
  try {
    return npuward::controller::meets_target() ? 0 : 1;
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
