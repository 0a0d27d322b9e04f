#include "recovery/controller/key_changes.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/identity.h"
#include "config/text.h"

namespace npuward::controller {
namespace {

// Of one token, so that one that has leaked cannot fill the database, nor keep operators from adding keys.
constexpr int most_enrolments = 50'000;
constexpr Duration longest_token = 365 * 24h;

Result<> check_new_key(const Keyring& keyring, const std::string& key) {
  if (!is_key_text(key)) return fail(in_quotes(key) + " is not a public key");
  const KeyRecord* known = keyring.find(key);
  if (known == nullptr) return {};
  if (known->revoked) return fail("this key was revoked; delete its file, so that a new one is made");
  return fail(fmt::format("this key is already that of {}; each needs its own", known->name));
}

// Gives it with its defaults filled in.
Result<Grant> check_user(const Keyring& keyring, Grant grant) {
  if (holder_of(grant.access) != Holder::user) return fail("a user's role is viewer, user or operator");
  if (grant.run_as.empty() && grant.user == "root" && grant.access != Access::viewer)
    return fail("name the account for this user's jobs with --run-as; root is never the default");
  if (grant.run_as.empty()) grant.run_as = grant.user;
  for (const std::string& name : {grant.user, grant.run_as}) {
    if (const auto named = check_principal_name(name); !named) return fail(named.error());
  }
  for (const KeyRecord& key : keyring.held_by(Holder::user, grant.user)) {
    if (!key.revoked && (key.access != grant.access || key.run_as != grant.run_as)) {
      return fail(fmt::format("{} has the role {} and runs jobs as {}; to change that, revoke the user first",
                              key.name, name_of(key.access), key.run_as));
    }
  }
  grant.uses = 1;
  return grant;
}

Result<Grant> check_node(const Keyring& keyring, const std::string& node) {
  if (const auto named = check_principal_name(node); !named) return fail(named.error());
  if (keyring.held_by(Holder::node, node).empty()) return Grant{.user = node};
  return fail(
      fmt::format("there is already a node {0}; choose another name, or have an operator run "
                  "`npuward node remove {0}`",
                  node));
}

bool is_used_up(const Keyring& keyring, const KeyRecord& token) {
  return token.grant && keyring.enrolled_with(token.id) >=
                            std::min(token.grant->uses.value_or(most_enrolments), most_enrolments);
}

std::string state_of(const Keyring& keyring, Time now, const KeyRecord& key) {
  if (key.revoked) return "revoked";
  if (is_used_up(keyring, key)) return "used";
  return key.is_valid(now) ? "active" : "expired";
}

KeyChange admit(const KeyRules& rules, const std::string& key, const Grant& grant, const std::string& token) {
  return {{{.id = key,
            .name = grant.user,
            .access = grant.access,
            .run_as = grant.run_as,
            .added_by = rules.actor.name,
            .added = rules.now,
            .token = token}},
          fmt::format("{} {} is enrolled", name_of(grant.access), grant.user)};
}

}  // namespace

Result<KeyChange> KeyRules::operator()(const AddUser& request) const {
  return check_new_key(keyring, request.key)
      .and_then([&] { return check_user(keyring, request.grant); })
      .map([&](const Grant& grant) { return admit(*this, request.key, grant, ""); });
}

Result<KeyChange> KeyRules::operator()(const AddToken& request) const {
  const bool is_for_nodes = request.grant.access == Access::node;
  const auto grant =
      check_principal_name(request.name)
          .and_then([&] { return check_new_key(keyring, request.key); })
          .and_then([&] {
            return is_for_nodes ? Grant{.uses = request.grant.uses} : check_user(keyring, request.grant);
          });
  if (!grant) return fail(grant.error());
  if (request.lasts <= 0s || request.lasts > longest_token)
    return fail("a token must last more than 0 s and at most " + format_duration(longest_token));
  if (!keyring.held_by(Holder::token, request.name).empty())
    return fail("there is already a token " + request.name);
  return KeyChange{{{.id = request.key,
                     .name = request.name,
                     .access = Access::token,
                     .added_by = actor.name,
                     .added = now,
                     .grant = *grant,
                     .expires = now + request.lasts}},
                   fmt::format("{} expires in {}", request.name, format_duration(request.lasts))};
}

Result<KeyChange> KeyRules::operator()(const Enrol& request) const {
  // The settings' token keeps its name when its secret changes.
  const auto tokens = keyring.held_by(Holder::token, actor.name);
  const auto token = std::ranges::find_if(tokens, [&](const KeyRecord& key) { return key.is_valid(now); });
  if (token == tokens.end() || !token->grant) return fail("the token has expired, or was revoked");
  const Grant& terms = *token->grant;
  const bool is_for_nodes = terms.access == Access::node;
  if (is_for_nodes == request.node.empty())
    return fail(is_for_nodes ? "this token is for nodes" : "this token is for a user");

  const Grant asked = is_for_nodes ? Grant{.user = request.node} : terms;
  const KeyRecord* known = keyring.find(request.key);
  if (known != nullptr && !known->revoked && known->access == asked.access && known->name == asked.user) {
    // Storing it again holds the answer until it is stored. One from the settings must end with them.
    return KeyChange{known->added_by.empty() ? std::vector<KeyRecord>() : std::vector{*known},
                     admit(*this, request.key, asked, token->id).message};
  }
  if (is_used_up(keyring, *token)) return fail("the token has been used");
  return check_new_key(keyring, request.key)
      .and_then([&] { return is_for_nodes ? check_node(keyring, request.node) : check_user(keyring, terms); })
      .map([&](const Grant& grant) { return admit(*this, request.key, grant, token->id); });
}

Result<KeyChange> KeyRules::operator()(const RevokeKeys& request) const {
  KeyChange change{keyring.held_by(request.holder, request.name),
                   fmt::format("{} {} is revoked", name_of(request.holder), request.name)};
  if (request.holder == Holder::user) {
    if (request.name == actor.name) return fail("you cannot revoke yourself; ask another operator");
    if (request.name == key_holder_name) return fail("the controller's own key cannot be revoked");
    // Tokens that they made would otherwise let them back in, under any name.
    for (const auto& [id, key] : keyring.records()) {
      const bool is_theirs = key.grant && (key.grant->user == request.name || key.added_by == request.name);
      if (is_theirs && !request.name.empty() && key.is_valid(now)) change.records.push_back(key);
    }
  }
  if (change.records.empty())
    return fail(fmt::format("there is no {} {}", name_of(request.holder), request.name));
  for (KeyRecord& key : change.records) key.revoked = true;
  return change;
}

Result<KeyChange> KeyRules::operator()(const RemoveNode& request) const {
  KeyChange change{keyring.held_by(Holder::node, request.node),
                   fmt::format("node {} is removed", request.node)};
  // One that has been dropped from the settings still has a record. No real key can take this place.
  if (change.records.empty())
    change.records.push_back({.id = "of " + request.node, .name = request.node, .access = Access::node});
  for (KeyRecord& key : change.records) key.revoked = key.removed = true;
  return change;
}

KeyList list_keys(const Keyring& keyring, Time now, Holder holder) {
  KeyList list;
  for (const auto& [id, key] : keyring.records()) {
    if (holder_of(key.access) != holder || key.removed) continue;
    list.keys.push_back({key.name, key.access, id, state_of(keyring, now, key), key.run_as, key.added_by,
                         key.added, key.expires, key.grant, keyring.enrolled_with(id)});
  }
  std::ranges::sort(list.keys, {}, [](const KeyView& key) { return std::tie(key.name, key.added); });
  return list;
}

}  // namespace npuward::controller
