// The controller's answers about nodes, their faults and the breaker.

#include <fmt/core.h>

#include <algorithm>

#include "health/catalog.h"
#include "recovery/controller/controller_core.h"
#include "recovery/controller/views.h"

namespace npuward::controller {
namespace {

constexpr Duration longest_drill = 24h;
constexpr std::size_t imposed_faults_limit = 256;
constexpr std::size_t labels_limit = 128;
constexpr std::size_t text_limit = 1024;

Result<const ChipHealth*> find_chip(const Node& node, LogicId id) {
  const auto& chips = node.health.chips;
  const auto chip = std::ranges::find(chips, id, &ChipHealth::logic_id);
  if (chip != chips.end()) return &*chip;
  return fail(
      fmt::format("{} has no chip {}; it has {}", node.record.name, static_cast<int>(id), chips.size()));
}

Result<> check_room(const Node& node, std::size_t more) {
  if (node.record.imposed.size() + more <= imposed_faults_limit) return {};
  return fail(fmt::format("{} would have over {} drills and reported faults", node.record.name,
                          imposed_faults_limit));
}

Result<> check_report(const Node& node, const OutsideFault& outside) {
  if (outside.clears) return {};
  if (outside.id.empty() ||
      outside.id.size() + outside.fault.code.size() + outside.fault.meaning.size() > text_limit) {
    return fail(fmt::format("a fault needs an id, and has {} bytes for that, its code and its description",
                            text_limit));
  }
  // The chips of a node that has not reported yet are taken on trust.
  for (const LogicId chip : node.health.chips.empty() ? std::vector<LogicId>{} : outside.chips) {
    if (const auto found = find_chip(node, chip); !found) return fail(found.error());
  }
  return {};
}

// Not by its state, since an Unknown node keeps its faults.
bool is_faulty(const Node& node) {
  const auto matters = [](std::optional<FaultLevel> level) { return level > FaultLevel::not_handle; };
  return std::ranges::any_of(node.health.faults, matters, &Fault::level) ||
         std::ranges::any_of(node.health.chips, matters, &ChipHealth::level);
}

}  // namespace

Result<Node*> Core::find_node_as_operator(const Asked& asked, const std::string& name) {
  if (const auto allowed = require(asked.principal, Access::cluster_operator); !allowed)
    return fail(allowed.error());
  Node* node = fleet_.find(name);
  if (node == nullptr) return fail(fmt::format("there is no node {}", name));
  return node;
}

BreakerView Core::view_breaker() const {
  BreakerView view = fleet_.breaker.view(fleet_.nodes().size());
  for (const auto& [name, node] : fleet_.nodes()) {
    if (fleet_.breaker.holds(name) && is_faulty(node) && !node.claims.empty()) view.held.push_back(name);
  }
  return view;
}

Core::Served Core::serve(const Asked& /*asked*/, const ListNodes& request) {
  if (!request.name.empty() && fleet_.find(request.name) == nullptr)
    return fail("there is no node " + request.name);
  NodeList list{.breaker = view_breaker()};
  for (const auto& [name, node] : fleet_.nodes()) {
    if (!request.name.empty() && name != request.name) continue;
    NodeView& view = list.nodes.emplace_back(view_of(node));
    view.observed = fleet_.is_observed(node);
    for (const std::string& uuid : node.jobs()) view.jobs.push_back(jobs_.at(uuid).record.spec.name);
  }
  return list;
}

Core::Served Core::serve(const Asked& asked, const InjectDrill& request) {
  const auto node = find_node_as_operator(asked, request.node);
  if (!node) return fail(node.error());
  const auto code = check_room(**node, 1).and_then([&] { return parse_fault_code(request.code); });
  if (!code) return fail(code.error());
  const auto chip = find_chip(**node, request.chip);
  if (!chip) return fail(chip.error());
  if (request.lasts <= 0s || request.lasts > longest_drill)
    return fail("a drill must last more than 0 s and at most " + format_duration(longest_drill));

  const auto listed = look_up_fault(*code);
  Fault fault = listed.value_or(
      Fault{.code = *code, .level = FaultLevel::separate_npu, .meaning = "not in the catalog"});
  fault.drill = true;
  Done done{.message = fmt::format("{} {}, for {}", request.node, describe_fault(**chip, fault),
                                   format_duration(request.lasts))};
  if (!listed) done.warnings.push_back(*code + " is not in the catalog, so it counts as an unlisted alarm");
  fleet_.impose(**node, {.id = "drill " + *code,
                         .chip = request.chip,
                         .fault = fault,
                         .actor = asked.principal.name,
                         .until = now_ + request.lasts});
  journal_of((*node)->record).held.emplace_back(Answer{asked.ticket, std::move(done)});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const HoldNode& request) {
  const auto node = find_node_as_operator(asked, request.node);
  if (!node) return fail(node.error());
  if (request.reason.size() > text_limit) return fail(fmt::format("the reason is over {} bytes", text_limit));
  (*node)->record.hold = {request.kind, asked.principal.name, request.reason, now_};
  fleet_.note_edit(**node);
  std::string effect = fmt::format("is draining: {} job(s) will save and move", (*node)->jobs().size());
  if (request.kind == HoldKind::cordon) effect = "is cordoned: it takes no new job";
  if (request.kind == HoldKind::reserve) effect = "is a spare: it takes only jobs that are recovering";
  journal_of((*node)->record).held.emplace_back(Answer{asked.ticket, Done{request.node + ' ' + effect}});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const ReleaseNode& request) {
  const auto node = find_node_as_operator(asked, request.node);
  if (!node) return fail(node.error());
  Done done{request.node + ((*node)->record.hold ? " is released" : " had no hold")};
  if (is_faulty(**node))
    done.warnings.push_back(
        fmt::format("it is still {}: {}", name_of((*node)->health.state), (*node)->health.reason));
  (*node)->record.hold.reset();
  fleet_.note_edit(**node);
  journal_of((*node)->record).held.emplace_back(Answer{asked.ticket, std::move(done)});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const FenceNode& request) {
  const auto found = find_node_as_operator(asked, request.node);
  if (!found) return fail(found.error());
  Node& node = **found;
  if (request.reason.size() > text_limit) return fail(fmt::format("the reason is over {} bytes", text_limit));
  if (node.contact == Contact::heard)
    return fail(request.node + " answers, so it is not fenced; `npuward node drain` empties it");
  if (node.contact == Contact::awaited)
    return fail(
        fmt::format("the controller has only just started or woken, and {} may yet answer", request.node));
  if (request.run_command && !fleet_.can_fence())
    return fail("the controller's settings have no fence.command");

  Fence fence{asked.principal.name, request.reason, now_};
  if (request.run_command) {
    fleet_.begin_fence(node, std::move(fence));
    return Done{fmt::format("{} for {}", fence_is_running, request.node)};
  }
  Done done{fmt::format("{} is fenced: {} job(s) go on without it", request.node, node.jobs().size())};
  fleet_.fence(node, node.order_fence(std::move(fence)));
  journal_of(node.record).held.emplace_back(Answer{asked.ticket, std::move(done)});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const LabelNode& request) {
  const auto node = find_node_as_operator(asked, request.node);
  if (!node) return fail(node.error());
  Labels labels = request.set;
  labels.insert((*node)->record.labels.begin(), (*node)->record.labels.end());
  for (const std::string& key : request.remove) labels.erase(key);
  const bool fits = std::ranges::all_of(labels, [](const auto& label) {
    return !label.first.empty() && label.first.size() + label.second.size() <= text_limit;
  });
  if (!fits || labels.size() > labels_limit)
    return fail(fmt::format("a node has at most {} labels, each with a key and at most {} bytes",
                            labels_limit, text_limit));
  (*node)->record.labels = std::move(labels);
  fleet_.note_edit(**node);
  journal_of((*node)->record).held.emplace_back(Answer{asked.ticket, Done{request.node + " labelled"}});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const ListEvents& request) {
  actions_.emplace_back(ReadEvents{asked.ticket, request});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const ReleaseIsolation& request) {
  const auto node = find_node_as_operator(asked, request.node);
  if (!node) return fail(node.error());
  if ((*node)->contact != Contact::heard)
    return fail(request.node + " is silent, and only its agent can release what it has isolated");
  actions_.emplace_back(Send{request.node, NodeQuery{asked.ticket, request}});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const ReportFaults& request) {
  std::map<Node*, std::size_t> added;
  for (const OutsideFault& outside : request.faults) {
    const auto checked = find_node_as_operator(asked, outside.node).and_then([&](Node* node) {
      added[node] += outside.clears ? 0 : std::max<std::size_t>(outside.chips.size(), 1);
      return check_room(*node, added[node]).and_then([&] { return check_report(*node, outside); });
    });
    if (!checked) return fail(checked.error());
  }

  std::size_t raised = 0;
  std::size_t cleared = 0;
  for (const OutsideFault& outside : request.faults) {
    Node& node = fleet_.enlist(now_, outside.node);
    if (outside.clears) {
      cleared += fleet_.lift(node, [&](const ImposedFault& imposed) {
        const bool is_there = outside.chips.empty() || std::ranges::any_of(outside.chips, [&](LogicId chip) {
                                return chip == imposed.chip;
                              });
        return is_there &&
               (outside.id.empty() || outside.id == imposed.id || outside.id == imposed.fault.code);
      });
      continue;
    }
    std::vector<std::optional<LogicId>> places(outside.chips.begin(), outside.chips.end());
    if (places.empty()) places.emplace_back();
    ImposedFault imposed{.id = outside.id, .fault = outside.fault, .actor = asked.principal.name};
    if (outside.lasts) imposed.until = now_ + *outside.lasts;
    for (const auto& chip : places) {
      imposed.chip = chip;
      fleet_.impose(node, imposed);
    }
    raised += places.size();
  }
  // Several records have changed, and the answer waits for them all.
  std::vector<Journal*> journals;
  for (const auto& [node, count] : added) journals.push_back(&journal_of(node->record));
  const Answer answer{asked.ticket, Done{fmt::format("{} fault(s) raised, {} cleared", raised, cleared)}};
  if (journals.empty()) return answer.reply;
  for (Journal* journal : journals) journal->held.emplace_back(answer);
  records_awaited_[asked.ticket] = journals.size();
  return std::nullopt;
}

Core::Served Core::serve(const Asked& /*asked*/, const GetBreaker& /*request*/) { return view_breaker(); }

Core::Served Core::serve(const Asked& asked, const SetBreaker& request) {
  if (const auto allowed = require(asked.principal, Access::cluster_operator); !allowed)
    return fail(allowed.error());
  Breaker& breaker = fleet_.breaker;
  if (!request.paused && !breaker.is_open()) return Done{"the breaker was not holding anything"};
  Done done{"the breaker is paused: no job is evicted for its node's health, and crashed jobs still recover"};
  if (request.paused) {
    breaker.pause(asked.principal.name);
  } else {
    done.message =
        fmt::format("the breaker is closed; {} node(s) with jobs are faulty now, and will be acted on",
                    view_breaker().held.size());
    std::set<std::string> faulty;
    for (const auto& [name, node] : fleet_.nodes()) {
      if (is_faulty(node)) faulty.insert(name);
    }
    breaker.resume(faulty);
  }
  due_jobs_.insert(live_jobs_.begin(), live_jobs_.end());
  journal_of(breaker.record).held.emplace_back(Answer{asked.ticket, std::move(done)});
  return std::nullopt;
}

}  // namespace npuward::controller
