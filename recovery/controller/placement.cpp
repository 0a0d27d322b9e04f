#include "recovery/controller/placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_set>

#include "recovery/controller/chip_choice.h"
#include "recovery/controller/seating.h"
#include "recovery/controller/selectors.h"

namespace npuward::controller {
namespace {

enum class Claims { respected, ignored };

// Replicas that ask for the same, and what the nodes said to them.
struct Kind {
  const Role* role = nullptr;
  int wanted = 0;
  int fitting = 0;
  std::map<std::string_view, int> objections;
  std::map<std::string_view, int> unmatched;  // By the selector's key.
};

bool is_reserved(const Node& node) { return node.record.hold && node.record.hold->kind == HoldKind::reserve; }

bool is_degraded(const Node& node) {
  return controller::is_degraded(node.health.faults) ||
         std::ranges::any_of(node.health.chips,
                             [](const ChipHealth& chip) { return controller::is_degraded(chip.faults); });
}

// Empty if the node is open to some job.
std::string_view objection_to_all(const Node& node) {
  if (node.record.hold && !is_reserved(node)) return "held by an operator";
  if (node.contact != Contact::heard || node.health.state == NodeState::unknown) return "Unknown";
  return std::ranges::any_of(node.health.faults, withholds_chip, &Fault::level) ? "Unhealthy" : "";
}

// Null if the node has all that the role selects.
const std::string* unmatched_key(const Node& node, const Role& role) {
  for (const auto& [key, value] : role.node_selector) {
    if (!matches_selector(node, key, value)) return &key;
  }
  return nullptr;
}

// Empty if the node is what the role asks for, apart from its nodeSelector.
std::string_view mismatch(const Node& node, const Role& role) {
  if (!matches_affinity(node, role.node_affinity)) return "outside its nodeAffinity";
  return role.npus == 0 || has_chip_model(node, role.chip_model) ? "" : "with another model of NPU";
}

bool ask_for_the_same(const Role& one, const Role& other) {
  return &one == &other ||
         std::tie(one.npus, one.node_selector, one.node_affinity, one.chip_model) ==
             std::tie(other.npus, other.node_selector, other.node_affinity, other.chip_model);
}

// One request: a pass over the nodes, and then the seating.
class Search {
 public:
  Search(const Fleet& fleet, const JobRecord& job, const std::vector<int>& replicas, Duty duty, Claims claims)
      : fleet_(fleet),
        job_(job),
        claims_(claims),
        layout_(find_layout(job.spec.topology.layout)),
        needs_network_(replica_count(job.spec) > 1),
        may_use_reserve_(job.generation.number > 0 && duty != Duty::standby),
        bounds_(fleet, job, replicas) {
    for (const InstanceRecord& instance : job.instances)
      own_nodes_.at(bench_of(role_of(job.spec, instance.replica))).insert(instance.node);
    for (auto& bench : own_nodes_)
      bench.insert(job.budgets.shunned_nodes.begin(), job.budgets.shunned_nodes.end());
    for (const int replica : replicas) {
      const Role& role = role_of(job.spec, replica);
      wishes_.push_back({replica, enrol(role), role.npus > 0, bounds_.block_of(replica)});
    }
  }

  Result<> run() {
    if (wishes_.empty()) return {};
    survey();
    for (const Kind& kind : kinds_) {
      if (kind.fitting < kind.wanted) return fail(census(kind));
    }
    const auto crossed = [&] {
      return claims_ == Claims::ignored ? CrossedLeaves{} : find_crossed_leaves(fleet_, job_);
    };
    const auto seated = seat(wishes_, openings_, bounds_, job_.spec.topology, crossed);
    if (seated) return {};
    return fail(fmt::format("{}; but {}", census(*std::ranges::max_element(kinds_, {}, &Kind::wanted)),
                            seated.error()));
  }

  [[nodiscard]] std::vector<Grant> grants(const std::vector<int>& replicas) const {
    std::multimap<int, const Wish*> by_replica;
    for (const Wish& wish : wishes_) by_replica.emplace(wish.replica, &wish);
    std::vector<Grant> grants;
    for (const int replica : replicas) {
      const Wish& wish = *by_replica.extract(replica).mapped();
      const Node& node = *wish.opening->node;
      Grant& grant = grants.emplace_back(Grant{node.record.name});
      const auto choice = choose_chips(layout_, kinds_[wish.kind].role->npus, free_chips(node));
      for (const ChipHealth* chip : choice->chips) grant.chips.push_back(as_assigned(*chip));
      std::ranges::sort(grant.chips, {}, &AssignedChip::logic_id);
    }
    return grants;
  }

 private:
  // A node takes one of the job's replicas from each bench.
  [[nodiscard]] std::size_t bench_of(const Role& role) const {
    return role.npus == 0 && !job_.spec.topology.keeps_replicas_apart ? 1 : 0;
  }

  int enrol(const Role& role) {
    auto kind =
        std::ranges::find_if(kinds_, [&](const Kind& other) { return ask_for_the_same(*other.role, role); });
    if (kind == kinds_.end()) kind = kinds_.insert(kind, {&role});
    ++kind->wanted;
    return static_cast<int>(kind - kinds_.begin());
  }

  void survey() {
    // With no rule across nodes, nothing later can beat a healthy node that the replica fills.
    const bool may_stop_early =
        kinds_.size() == 1 && bounds_.block_npus == 0 && bounds_.tor_affinity == TorAffinity::off;
    std::map<std::string_view, std::size_t> perfect;  // By architecture.
    for (const auto& [name, node] : fleet_.nodes()) {
      const Opening opening = examine(node);
      if (opening.kinds == 0) continue;
      openings_.push_back(opening);
      if (may_stop_early && opening.tier == 0 && !opening.failed_the_job &&
          opening.free_chips == kinds_.front().role->npus &&
          ++perfect[architecture_of(node)] == wishes_.size())
        return;
    }
  }

  Opening examine(const Node& node) {
    constexpr int states = names_of(NodeState{}).size();
    Opening opening{.node = &node,
                    .tier = static_cast<int>(node.health.state) + (is_reserved(node) ? states : 0),
                    .failed_the_job = job_.incident && job_.incident->node == node.record.name};
    for (std::size_t number = 0; number < kinds_.size(); ++number) {
      Kind& kind = kinds_[number];
      if (const std::string* key = unmatched_key(node, *kind.role)) {
        ++kind.unmatched[*key];
        continue;
      }
      std::string_view why = objection(node, *kind.role);
      if (why.empty()) why = try_chips(*kind.role, opening);
      if (!why.empty()) {
        ++kind.objections[why];
        continue;
      }
      opening.kinds |= 1U << number;
      ++kind.fitting;
    }
    return opening;
  }

  [[nodiscard]] std::string_view objection(const Node& node, const Role& role) const {
    if (own_nodes_.at(bench_of(role)).contains(node.record.name)) return "already in the job";
    if (const auto why = mismatch(node, role); !why.empty()) return why;
    if (const auto why = objection_to_all(node); !why.empty()) return why;
    if (is_reserved(node) && !may_use_reserve_) return "reserved as spares";
    if (const auto why = bounds_.objection(node, role.npus > 0); !why.empty()) return why;
    return avoids_sub_health(job_.spec.policy) && is_degraded(node) ? "SubHealthy" : "";
  }

  std::string_view try_chips(const Role& role, Opening& opening) const {
    constexpr std::string_view too_few = "with too few free healthy NPUs";
    // A busy cluster refuses most requests here, without a look at any chip.
    if (role.npus > 0 && unclaimed_chips(*opening.node) < role.npus) return too_few;
    Chips free = free_chips(*opening.node);
    opening.free_chips = static_cast<int>(free.size());
    if (opening.free_chips < role.npus) return too_few;
    const auto choice = choose_chips(layout_, role.npus, std::move(free));
    if (!choice) return "whose free NPUs are in the wrong rings";
    opening.waste = std::max(opening.waste, choice->waste);
    return "";
  }

  [[nodiscard]] std::ptrdiff_t unclaimed_chips(const Node& node) const {
    std::ptrdiff_t count = std::ssize(node.health.chips);
    if (claims_ == Claims::ignored) return count;
    for (const auto& [instance, claim] : node.claims) count -= std::ssize(claim.chips);
    return count;
  }

  [[nodiscard]] Chips free_chips(const Node& node) const {
    const auto taken = claims_ == Claims::ignored ? std::set<ChipAddress>() : node.taken_chips();
    Chips free;
    free.reserve(node.health.chips.size());
    for (const ChipHealth& chip : node.health.chips) {
      if (!taken.contains(chip.address()) && !(needs_network_ && chip.network_unhealthy) && is_usable(chip))
        free.push_back(&chip);
    }
    return free;
  }

  [[nodiscard]] std::string census(const Kind& kind) const {
    std::string text =
        fmt::format("{} node(s) with {} free NPU(s){}: {} of {} fit", kind.wanted, kind.role->npus,
                    kinds_.size() > 1 ? " for " + kind.role->name : "", kind.fitting, fleet_.nodes().size());
    for (const auto& [key, count] : kind.unmatched) {
      text +=
          fmt::format(", {} not labelled {}={}", count, key, kind.role->node_selector.at(std::string(key)));
    }
    for (const auto& [reason, count] : kind.objections) text += fmt::format(", {} {}", count, reason);
    return text;
  }

  const Fleet& fleet_;
  const JobRecord& job_;
  Claims claims_;
  const Layout* layout_;
  bool needs_network_;
  bool may_use_reserve_;
  Bounds bounds_;
  std::array<std::unordered_set<std::string_view>, 2> own_nodes_;  // By bench.
  std::vector<Kind> kinds_;
  std::vector<Wish> wishes_;
  std::vector<Opening> openings_;
};

}  // namespace

bool takes_jobs(const Node& node) { return !node.record.hold && objection_to_all(node).empty(); }

bool avoids_sub_health(const JobPolicy& policy) {
  return policy.sub_healthy_strategy != SubHealthyStrategy::ignore;
}

Result<std::vector<Grant>> place(const Fleet& fleet, const JobRecord& job, const std::vector<int>& replicas,
                                 Duty duty) {
  Search search(fleet, job, replicas, duty, Claims::respected);
  return search.run().map([&] { return search.grants(replicas); });
}

bool could_ever_fit(const Fleet& fleet, const JobRecord& job) {
  const JobRecord afresh{.uuid = job.uuid, .spec = job.spec, .generation = job.generation};
  std::vector<int> replicas(replica_count(job.spec));
  std::iota(replicas.begin(), replicas.end(), 0);
  return Search(fleet, afresh, replicas, Duty::member, Claims::ignored).run().has_value();
}

bool may_serve(const Fleet& fleet, const JobRecord& job, const InstanceRecord& spare, int replica) {
  const Node& node = fleet.nodes().at(spare.node);
  const Role& role = role_of(job.spec, replica);
  return std::ssize(spare.chips) == role.npus && unmatched_key(node, role) == nullptr &&
         mismatch(node, role).empty() && Bounds(fleet, job, {replica}).objection(node, role.npus > 0).empty();
}

}  // namespace npuward::controller
