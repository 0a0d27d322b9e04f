#pragma once

// The rules for adding and revoking keys.

#include "recovery/controller/keyring.h"

namespace npuward::controller {

struct KeyChange {
  std::vector<KeyRecord> records;  // To be stored.
  std::string message;
};

// The caller has checked the actor's role.
struct KeyRules {
  const Keyring& keyring;
  Time now;
  const Principal& actor;

  Result<KeyChange> operator()(const AddUser& request) const;
  Result<KeyChange> operator()(const AddToken& request) const;
  Result<KeyChange> operator()(const Enrol& request) const;
  Result<KeyChange> operator()(const RevokeKeys& request) const;
  Result<KeyChange> operator()(const RemoveNode& request) const;
};

KeyList list_keys(const Keyring& keyring, Time now, Holder holder);

}  // namespace npuward::controller
