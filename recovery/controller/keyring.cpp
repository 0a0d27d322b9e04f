#include "recovery/controller/keyring.h"

#include <algorithm>

namespace npuward::controller {
namespace {

void set_membership(std::set<std::string>& names, const std::string& name, bool is_member) {
  if (is_member) {
    names.insert(name);
  } else {
    names.erase(name);
  }
}

}  // namespace

Keyring::Keyring(const std::map<std::string, Principal>& configured) {
  for (const auto& [key, principal] : configured) {
    KeyRecord record{
        .id = key, .name = principal.name, .access = principal.access, .run_as = principal.run_as};
    if (principal.access == Access::token) record.grant = Grant{};
    load(record);
  }
}

const KeyRecord& Keyring::load(const KeyRecord& record) {
  const auto [place, is_new] = records_.try_emplace(record.id, record);
  KeyRecord& kept = place->second;
  if (!is_new) {
    kept.revoked = record.revoked;
    kept.removed = record.removed;
  }
  if (!record.token.empty()) by_token_[record.token].insert(kept.id);
  set_membership(by_name_[{holder_of(kept.access), kept.name}], kept.id, !kept.removed);
  if (kept.access == Access::node) {
    const auto keys = held_by(Holder::node, kept.name);
    set_membership(shut_out_, kept.name, std::ranges::all_of(keys, &KeyRecord::revoked));
    set_membership(removed_nodes_, kept.name, keys.empty());
  }
  return kept;
}

const KeyRecord* Keyring::find(const std::string& id) const {
  const auto found = records_.find(id);
  return found == records_.end() ? nullptr : &found->second;
}

std::vector<KeyRecord> Keyring::held_by(Holder holder, const std::string& name) const {
  std::vector<KeyRecord> keys;
  if (const auto found = by_name_.find({holder, name}); found != by_name_.end()) {
    for (const std::string& id : found->second) keys.push_back(records_.at(id));
  }
  return keys;
}

int Keyring::enrolled_with(const std::string& token) const {
  const auto found = by_token_.find(token);
  return found == by_token_.end() ? 0 : static_cast<int>(found->second.size());
}

}  // namespace npuward::controller
