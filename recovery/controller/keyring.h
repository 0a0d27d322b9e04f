#pragma once

#include <map>
#include <set>

#include "recovery/access_api.h"

namespace npuward::controller {

// A key is never forgotten, so that a revoked one cannot come back.
struct KeyRecord {
  static constexpr std::string_view type = "key";
  std::string id;  // The public key.
  std::string name;
  Access access = Access::viewer;
  std::string run_as;
  std::string added_by;  // Empty: the settings.
  std::optional<Time> added;
  std::string token;           // The key of the one that enrolled it.
  std::optional<Grant> grant;  // These two are a token's.
  std::optional<Time> expires;
  bool revoked = false;
  bool removed = false;  // It no longer holds its node's name.
  NPUWARD_RECORD(KeyRecord, id, name, access, run_as, added_by, added, token, grant, expires, revoked,
                 removed)

  [[nodiscard]] bool is_valid(Time now) const { return !revoked && now < expires.value_or(Time::max()); }
};

// Who may speak, by public key: those in the settings, and those added since.
class Keyring {
 public:
  explicit Keyring(const std::map<std::string, Principal>& configured);

  // Over the settings, only a revocation counts.
  const KeyRecord& load(const KeyRecord& record);

  [[nodiscard]] const std::map<std::string, KeyRecord>& records() const { return records_; }
  [[nodiscard]] const KeyRecord& record(const std::string& id) const { return records_.at(id); }
  [[nodiscard]] const KeyRecord* find(const std::string& id) const;
  // With the revoked, and without the removed.
  [[nodiscard]] std::vector<KeyRecord> held_by(Holder holder, const std::string& name) const;
  [[nodiscard]] int enrolled_with(const std::string& token) const;
  // It had keys, and all are revoked.
  [[nodiscard]] bool is_shut_out(const std::string& node) const { return shut_out_.contains(node); }
  [[nodiscard]] const std::set<std::string>& removed_nodes() const { return removed_nodes_; }

 private:
  std::map<std::string, KeyRecord> records_;
  std::map<std::pair<Holder, std::string>, std::set<std::string>> by_name_;
  std::map<std::string, std::set<std::string>> by_token_;
  std::set<std::string> shut_out_;
  std::set<std::string> removed_nodes_;
};

}  // namespace npuward::controller
