// The controller's answers about keys.

#include <fmt/core.h>

#include "recovery/controller/controller_core.h"
#include "recovery/controller/key_changes.h"
#include "recovery/overloaded.h"

namespace npuward {
namespace {

std::string describe(const Grant& grant) {
  if (grant.access == Access::node) return "nodes";
  return fmt::format("{} {}{}", name_of(grant.access), grant.user,
                     grant.run_as.empty() ? "" : ", running as " + grant.run_as);
}

}  // namespace

std::string describe_change(const AccessRequest& request) {
  return std::visit(Overloaded{[](const ListKeys&) { return std::string(); },
                               [](const AddUser& add) {
                                 return fmt::format("add {}, with the key {}", describe(add.grant), add.key);
                               },
                               [](const AddToken& add) {
                                 return fmt::format("create {} for {}, lasting {}", add.name,
                                                    describe(add.grant), format_duration(add.lasts));
                               },
                               [](const Enrol& enrol) {
                                 return fmt::format("enrol {} with the key {}",
                                                    enrol.node.empty() ? "a user" : enrol.node, enrol.key);
                               },
                               [](const RevokeKeys& revoke) {
                                 return fmt::format("revoke {} {}", name_of(revoke.holder), revoke.name);
                               },
                               [](const RemoveNode& remove) { return "remove node " + remove.node; }},
                    request);
}

namespace controller {
namespace {

Result<> check_removal(const Node* node, const std::string& name) {
  if (node == nullptr) return fail("there is no node " + name);
  if (node->claims.empty()) return {};
  return fail(fmt::format("{} job(s) still have a replica on {}; drain it, or fence it if it is dead",
                          node->jobs().size(), name));
}

}  // namespace

Core::Served Core::serve(const Asked& asked, const AccessRequest& request) {
  const bool enrols = std::holds_alternative<Enrol>(request) && asked.principal.access == Access::token;
  if (const auto allowed = require(asked.principal, Access::cluster_operator); !allowed && !enrols)
    return fail(allowed.error());
  if (serves_one_run_) return fail("this controller serves one run, and keeps no keys");
  if (const auto* list = std::get_if<ListKeys>(&request)) return list_keys(keyring_, now_, list->holder);
  const auto* removal = std::get_if<RemoveNode>(&request);
  if (removal != nullptr) {
    if (const auto free = check_removal(fleet_.find(removal->node), removal->node); !free)
      return fail(free.error());
  }
  const auto change = std::visit(Overloaded{KeyRules{keyring_, now_, asked.principal},
                                            [](const ListKeys&) { return Result<KeyChange>(); }},
                                 request);
  if (!change) return fail(change.error());
  if (change->records.empty()) return Done{change->message};

  std::vector<Journal*> journals;
  for (const KeyRecord& key : change->records) {
    journals.push_back(&journal_of(keyring_.load(key)));
    // A revocation does not wait for a disk that may be full.
    if (key.revoked) actions_.emplace_back(KeyChanged{key});
    if (key.access != Access::node) continue;
    Node& node = fleet_.enlist(now_, key.name);
    if (key.revoked) fleet_.lose_contact(node, "its key is revoked");
  }
  // A later node of that name starts with no hold, label or fault.
  if (removal != nullptr)
    journals.push_back(&journal_of(fleet_.enlist(now_, removal->node).record = {.name = removal->node}));
  for (Journal* journal : journals) journal->held.emplace_back(Answer{asked.ticket, Done{change->message}});
  records_awaited_[asked.ticket] = journals.size();
  return std::nullopt;
}

}  // namespace controller
}  // namespace npuward
