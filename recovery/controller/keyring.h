#pragma once

#include <map>

#include "config/settings.h"

namespace npuward::controller {

struct KeyRecord {
  static constexpr std::string_view type = "key";
  std::string id;  // It is stored as "key/ID".
  NPUWARD_RECORD(KeyRecord, id)
};

// Who may speak, by public key.
class Keyring {
 public:
  explicit Keyring(std::map<std::string, Principal> configured) : configured_(std::move(configured)) {}

  KeyRecord& load(const KeyRecord& record) { return records_[record.id] = record; }
  [[nodiscard]] const KeyRecord& record(const std::string& id) const { return records_.at(id); }
  [[nodiscard]] const std::map<std::string, Principal>& configured() const { return configured_; }

 private:
  std::map<std::string, Principal> configured_;
  std::map<std::string, KeyRecord> records_;
};

}  // namespace npuward::controller
