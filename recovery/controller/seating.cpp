#include "recovery/controller/seating.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <tuple>

namespace npuward::controller {
namespace {

// A SuperPoD that keeps this many nodes free can replace its failed ones.
constexpr std::size_t super_pod_reserve = 2;

using Pool = std::vector<Opening*>;  // The best first.
using Wishes = std::span<Wish>;

bool fits(const Opening& opening, int kind) { return (opening.kinds >> kind & 1U) != 0; }

void vacate(Wishes wishes) {
  for (Wish& wish : wishes) {
    if (wish.opening != nullptr) std::exchange(wish.opening, nullptr)->is_taken = false;
  }
}

std::map<std::string_view, Pool> group(const Pool& pool, std::string_view (*label_of)(const Node&)) {
  std::map<std::string_view, Pool> groups;
  for (Opening* opening : pool) groups[label_of(*opening->node)].push_back(opening);
  return groups;
}

// Hands out a pool's openings in order, and passes over each at most once for each kind.
class Room {
 public:
  explicit Room(Pool pool) : pool_(std::move(pool)), vacancies_(pool_.size()) {}

  [[nodiscard]] std::size_t vacancies() const { return vacancies_; }

  // All or none.
  bool seat(Wishes wishes) {
    if (wishes.size() > vacancies_) return false;
    for (Wish& wish : wishes) {
      if (unsigned tried = 0; give_seat(wish, wishes, tried)) continue;
      vacate(wishes);
      for (auto& [kind, each] : queues_) each.next = each.settled;
      return false;
    }
    for (auto& [kind, queue] : queues_) queue.settled = queue.next;
    vacancies_ -= wishes.size();
    return true;
  }

 private:
  struct Queue {
    Pool pool;
    std::size_t next = 0;
    std::size_t settled = 0;
  };

  // A free opening, or else that of a neighbour who can be moved. Each kind is asked to move at most once.
  bool give_seat(Wish& wish, Wishes neighbours, unsigned& tried_kinds) {
    tried_kinds |= 1U << wish.kind;
    Queue& queue = queue_of(wish.kind);
    while (queue.next < queue.pool.size() && queue.pool[queue.next]->is_taken) ++queue.next;
    if (queue.next < queue.pool.size()) {
      wish.opening = queue.pool[queue.next];
      wish.opening->is_taken = true;
      return true;
    }
    for (Wish& other : neighbours) {
      Opening* const held = other.opening;
      if (held == nullptr || (tried_kinds >> other.kind & 1U) != 0 || !fits(*held, wish.kind)) continue;
      if (!give_seat(other, neighbours, tried_kinds)) continue;
      wish.opening = held;
      return true;
    }
    return false;
  }

  Queue& queue_of(int kind) {
    const auto [position, is_new] = queues_.try_emplace(kind);
    Pool& pool = position->second.pool;
    if (is_new) {
      std::ranges::copy_if(pool_, std::back_inserter(pool),
                           [&](const Opening* each) { return fits(*each, kind); });
      // First the nodes that other roles have no use for.
      std::ranges::stable_sort(pool, {}, [](const Opening* each) { return std::popcount(each->kinds); });
    }
    return position->second;
  }

  Pool pool_;
  std::size_t vacancies_;
  std::map<int, Queue> queues_;
};

class SuperPods {
 public:
  SuperPods(const Pool& pool, bool prefers_idlest) : prefers_idlest_(prefers_idlest) {
    for (auto& [name, members] : group(pool, super_pod_of)) {
      if (!name.empty()) by_vacancies_.emplace(members.size(), name);
      rooms_.emplace(name, std::move(members));
    }
  }

  bool seat_in(std::string_view name, Wishes block) {
    const auto room = rooms_.find(name);
    if (room == rooms_.end() || !room->second.seat(block)) return false;
    const std::size_t left = room->second.vacancies();
    if (by_vacancies_.erase({left + block.size(), name}) > 0) by_vacancies_.emplace(left, name);
    return true;
  }

  bool seat_anywhere(Wishes block) {
    const auto fullest = by_vacancies_.lower_bound({block.size(), ""});
    const auto with_reserve = by_vacancies_.lower_bound({block.size() + super_pod_reserve, ""});
    if (prefers_idlest_) return seat_in_first(by_vacancies_.rbegin(), std::reverse_iterator(fullest), block);
    return seat_in_first(with_reserve, by_vacancies_.end(), block) ||
           seat_in_first(fullest, with_reserve, block);
  }

 private:
  template <class Iterator>
  bool seat_in_first(Iterator first, Iterator last, Wishes block) {
    for (; first != last; ++first) {
      if (seat_in(first->second, block)) return true;
    }
    return false;
  }

  bool prefers_idlest_;
  std::map<std::string_view, Room> rooms_;
  std::set<std::pair<std::size_t, std::string_view>> by_vacancies_;
};

std::size_t nodes_needed(Wishes wishes, const Topology& topology) {
  if (topology.keeps_replicas_apart) return wishes.size();
  const std::size_t with_npus = std::ranges::count(wishes, true, &Wish::has_npus);
  return std::max(with_npus, wishes.size() - with_npus);
}

// Each stage narrows or orders the pool for the next: architecture, leaf switches, SuperPoDs, nodes.
class Seating {
 public:
  Seating(const Bounds& bounds, const Topology& topology,
          const std::function<CrossedLeaves()>& crossed_leaves)
      : bounds_(bounds), topology_(topology), find_crossed_(crossed_leaves) {}

  Result<> on_one_architecture(Wishes wishes, const Pool& pool) {
    auto groups = group(pool, architecture_of);
    Result<> outcome = fail("no one architecture has that many");
    // The best node's architecture is tried first.
    for (const Opening* opening : pool) {
      const auto same = groups.extract(architecture_of(*opening->node));
      if (same && same.mapped().size() >= nodes_needed(wishes, topology_))
        outcome = with_and_without_npus(wishes, same.mapped());
      if (outcome || groups.empty()) break;
    }
    return outcome;
  }

 private:
  static Result<> on_any_nodes(Wishes wishes, Pool pool) {
    if (Room(std::move(pool)).seat(wishes)) return {};
    return fail("its roles cannot each have nodes of their own");
  }

  Result<> with_and_without_npus(Wishes wishes, Pool pool) {
    const auto without = std::ranges::find(wishes, false, &Wish::has_npus);
    const Wishes with(wishes.begin(), without);
    unsigned kinds = 0;
    for (const Wish& wish : with) kinds |= 1U << wish.kind;
    Pool with_npus;
    std::ranges::copy_if(pool, std::back_inserter(with_npus),
                         [&](const Opening* opening) { return (opening->kinds & kinds) != 0; });
    auto outcome = with.empty() ? Result<>() : under_leaves(with, std::move(with_npus));
    if (outcome && without != wishes.end()) {
      if (!topology_.keeps_replicas_apart) {
        // Beside the job's other replicas, they add no node whose failure could stop it.
        std::ranges::stable_partition(pool, &Opening::is_taken);
        for (Opening* opening : pool) opening->is_taken = false;
      }
      outcome = on_any_nodes({without, wishes.end()}, std::move(pool));
    }
    if (!outcome) vacate(wishes);
    return outcome;
  }

  Result<> under_leaves(Wishes wishes, Pool pool) {
    if (bounds_.tor_affinity == TorAffinity::off) return in_super_pods(wishes, std::move(pool));
    std::vector<std::pair<std::string_view, Pool>> leaves;
    for (auto& [name, members] : group(pool, leaf_of)) leaves.emplace_back(name, std::move(members));
    std::ranges::stable_sort(leaves, {}, [](const auto& leaf) { return leaf.second.size(); });
    if (bounds_.leaves.empty()) {
      for (const auto& [name, members] : leaves) {
        if (!name.empty() && members.size() >= wishes.size() && in_super_pods(wishes, members)) return {};
      }
      if (!bounds_.may_cross_leaves) return fail("no leaf switch has room for them all (tor-affinity)");
    }

    std::ranges::stable_sort(leaves, {}, [&](const auto& leaf) {
      return std::pair(standing_of(leaf.first), -std::ssize(leaf.second));
    });
    Pool across;
    for (const auto& [name, members] : leaves) {
      if (bounds_.tor_affinity == TorAffinity::normal || standing_of(name) <= Standing::uncrossed)
        across.insert(across.end(), members.begin(), members.end());
    }
    if (across.size() < wishes.size() && across.size() < pool.size()) {
      return fail(fmt::format("{} of those are under leaf switches that another job crosses (tor-affinity)",
                              pool.size() - across.size()));
    }
    std::ranges::stable_sort(across, {}, &Opening::tier);
    return in_super_pods(wishes, std::move(across));
  }

  enum class Standing { former, own, uncrossed, crossed, crossed_by_large_model, unlabelled };

  Standing standing_of(std::string_view leaf) {
    if (bounds_.leaves.contains(leaf))
      return bounds_.former_leaves.contains(leaf) ? Standing::former : Standing::own;
    if (leaf.empty()) return Standing::unlabelled;
    if (!crossed_) crossed_ = find_crossed_();
    if (crossed_->by_large_model.contains(leaf)) return Standing::crossed_by_large_model;
    return crossed_->by_any_job.contains(leaf) ? Standing::crossed : Standing::uncrossed;
  }

  Result<> in_super_pods(Wishes wishes, Pool pool) const {
    if (bounds_.block_npus == 0) return on_any_nodes(wishes, std::move(pool));
    SuperPods super_pods(pool, topology_.prefers_idlest_super_pod);
    for (auto first = wishes.begin(); first != wishes.end();) {
      const Wishes block(first, std::find_if(first, wishes.end(),
                                             [&](const Wish& wish) { return wish.block != first->block; }));
      const auto settled = bounds_.super_pod_of_block.find(first->block);
      const bool is_free = settled == bounds_.super_pod_of_block.end();
      if (!(is_free ? super_pods.seat_anywhere(block) : super_pods.seat_in(settled->second, block))) {
        vacate(wishes);
        if (!is_free)
          return fail(fmt::format("too few of those are in SuperPoD {} (sp-block)", settled->second));
        return fail(fmt::format("the SuperPoDs have room for only {} of them in blocks of {} (sp-block)",
                                first - wishes.begin(), block.size()));
      }
      first = block.end();
    }
    return {};
  }

  const Bounds& bounds_;
  const Topology& topology_;
  const std::function<CrossedLeaves()>& find_crossed_;
  std::optional<CrossedLeaves> crossed_;
};

// Whoever has the least choice goes first, and each block's wishes stay together.
void order_by_choice(Wishes wishes, std::span<const Opening> openings, const Bounds& bounds) {
  std::map<int, std::ptrdiff_t> choice;
  for (const Wish& wish : wishes) {
    if (choice.contains(wish.kind)) continue;
    choice[wish.kind] =
        std::ranges::count_if(openings, [&](const Opening& each) { return fits(each, wish.kind); });
  }
  std::ranges::stable_sort(wishes, {}, [&](const Wish& wish) {
    return std::tuple(!wish.has_npus, !bounds.super_pod_of_block.contains(wish.block), wish.block,
                      choice[wish.kind]);
  });
}

}  // namespace

Result<> seat(std::span<Wish> wishes, std::span<Opening> openings, const Bounds& bounds,
              const Topology& topology, const std::function<CrossedLeaves()>& crossed_leaves) {
  order_by_choice(wishes, openings, bounds);
  // The tightest fit leaves whole rings and nodes for large jobs.
  std::ranges::stable_sort(openings, {}, [](const Opening& each) {
    return std::tuple(each.tier, each.failed_the_job, each.waste, each.free_chips);
  });
  Seating seating(bounds, topology, crossed_leaves);
  const std::size_t needed = nodes_needed(wishes, topology);
  Result<> outcome = fail(fmt::format("its roles need {} different nodes", needed));
  Pool pool;
  for (std::size_t position = 0; position < openings.size() && !outcome; ++position) {
    pool.push_back(&openings[position]);
    const bool ends_tier =
        position + 1 == openings.size() || openings[position + 1].tier != pool.back()->tier;
    if (ends_tier && pool.size() >= needed) outcome = seating.on_one_architecture(wishes, pool);
  }
  return outcome;
}

}  // namespace npuward::controller
