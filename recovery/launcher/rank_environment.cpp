#include "recovery/launcher/rank_environment.h"

#include <algorithm>
#include <utility>

namespace npuward::launcher {
namespace {

// These change with the generation or the seat, and no import reads them. Start scripts often export the last
// two.
constexpr auto rendezvous_variables = std::to_array<const char*>(
    {"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE", "NPUWARD_GENERATION", "REPLICA_TYPE",
     "MINDX_SERVER_IP", "MINDX_SERVER_DOMAIN", "NODE_RANK", "NNODES"});

// Volcano's plugins list the members' addresses in theirs.
bool is_about_rendezvous(const Environment::value_type& variable) {
  const std::string& name = variable.first;
  return std::ranges::find(rendezvous_variables, name) != rendezvous_variables.end() ||
         name.starts_with("VC_") || name.starts_with("VK_");
}

}  // namespace

RankLayout rank_layout(const InstanceOrder& order, const RankCommand& command) {
  const Seat& seat = order.directive.seat;
  const bool one_rank_per_chip =
      std::cmp_equal(command.count, order.launch.chips.size()) && seat.chips_in_all > 0;
  if (one_rank_per_chip) return {seat.chips_before, seat.chips_in_all};
  return {seat.index * command.count, seat.replicas * command.count};
}

Environment rank_environment(const Context& context, const RankCommand& command, int local_rank) {
  using std::to_string;
  const InstanceOrder& order = context.order;
  const auto committed_step = context.committed_step();
  const Directive& directive = order.directive;
  const Generation& generation = directive.generation;
  const auto [first, world_size] = rank_layout(order, command);
  const bool we_serve_store = !command.python.empty();
  const int own_port = command.store_port != 0 ? command.store_port : generation.command_port;
  Environment environment{
      {"RANK", to_string(first + local_rank)},
      {"LOCAL_RANK", to_string(local_rank)},
      {"WORLD_SIZE", to_string(world_size)},
      {"LOCAL_WORLD_SIZE", to_string(command.count)},
      {"GROUP_RANK", to_string(directive.seat.index)},
      {"GROUP_WORLD_SIZE", to_string(directive.seat.replicas)},
      {"ROLE_RANK", to_string(first + local_rank)},
      {"ROLE_WORLD_SIZE", to_string(world_size)},
      {"MASTER_ADDR", generation.address},
      {"MASTER_PORT", to_string(we_serve_store ? generation.store_port : own_port)},
      {"TORCHELASTIC_USE_AGENT_STORE", we_serve_store ? "True" : "False"},
      {"TORCHELASTIC_RESTART_COUNT",
       to_string(std::max(generation.number - std::max(context.status.run, 1), 0))},
      {"TORCHELASTIC_MAX_RESTARTS", to_string(order.launch.max_restarts)},
      {std::string(stop_signal_variable), to_string(order.launch.stop_signal)},
      {"NPUWARD_JOB_ID", order.job},
      {"NPUWARD_COMMITTED_STEP", committed_step ? to_string(*committed_step) : ""},
      {"NPUWARD_GENERATION", to_string(generation.number)},
  };
  for (const auto& given : command.environment) {
    if (is_about_rendezvous(given)) environment.insert(given);
  }
  return environment;
}

bool is_interchangeable(RankCommand one, RankCommand other) {
  std::erase_if(one.environment, is_about_rendezvous);
  std::erase_if(other.environment, is_about_rendezvous);
  return one == other;
}

}  // namespace npuward::launcher
