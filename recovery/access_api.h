#pragma once

// What is asked of the controller about keys. api.h adds these to its requests and replies. Every key here is
// public, and a token's is derived from its secret.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "config/settings.h"

namespace npuward {

struct Done;

enum class Holder { user, node, token };
NPUWARD_NAMES(Holder, "user", "node", "token")

constexpr Holder holder_of(Access access) {
  if (access == Access::token) return Holder::token;
  return access == Access::node ? Holder::node : Holder::user;
}

// Whom a token lets in.
struct Grant {
  Access access = Access::node;
  std::string user;  // A node chooses its own name.
  std::string run_as;
  std::optional<int> uses;
  NPUWARD_RECORD(Grant, access, user, run_as, uses)
};

struct KeyView {
  std::string name;
  Access access = Access::viewer;
  std::string key;
  std::string state;  // "active", "revoked", and for a token "expired" or "used".
  std::string run_as;
  std::string added_by;  // Empty: it is in the controller's settings.
  std::optional<Time> added;
  std::optional<Time> expires;
  std::optional<Grant> grant;
  int enrolled = 0;  // With this token.
  NPUWARD_RECORD(KeyView, name, access, key, state, run_as, added_by, added, expires, grant, enrolled)
};

struct KeyList {
  static constexpr std::string_view type = "keys";
  std::vector<KeyView> keys;
  NPUWARD_RECORD(KeyList, keys)
};

struct ListKeys {
  static constexpr std::string_view type = "listKeys";
  using Answer = KeyList;
  Holder holder = Holder::user;
  NPUWARD_RECORD(ListKeys, holder)
};

struct AddUser {
  static constexpr std::string_view type = "addUser";
  using Answer = Done;
  std::string key;
  Grant grant;
  NPUWARD_RECORD(AddUser, key, grant)
};

struct AddToken {
  static constexpr std::string_view type = "addToken";
  using Answer = Done;
  std::string name;
  std::string key;
  Grant grant;
  Duration lasts = 24h;
  NPUWARD_RECORD(AddToken, name, key, grant, lasts)
};

// All that a token can ask. Asking again is harmless.
struct Enrol {
  static constexpr std::string_view type = "enrol";
  using Answer = Done;
  std::string key;
  std::string node;  // Empty for a user.
  NPUWARD_RECORD(Enrol, key, node)
};

// Every key of that name, and a user's tokens. A node's name stays taken.
struct RevokeKeys {
  static constexpr std::string_view type = "revokeKeys";
  using Answer = Done;
  Holder holder = Holder::user;
  std::string name;
  NPUWARD_RECORD(RevokeKeys, holder, name)
};

// Revokes its keys, forgets it and frees its name. Refused while a job has a replica on it.
struct RemoveNode {
  static constexpr std::string_view type = "removeNode";
  using Answer = Done;
  std::string node;
  NPUWARD_RECORD(RemoveNode, node)
};

using AccessRequest = std::variant<ListKeys, AddUser, AddToken, Enrol, RevokeKeys, RemoveNode>;
using AccessReply = std::variant<KeyList>;

// For the audit log. Empty if the request changes nothing.
std::string describe_change(const AccessRequest& request);

}  // namespace npuward
