#pragma once

#include "daemon/io/process.h"

namespace npuward {

struct User {
  std::string name;
  Account account;
  std::string home;
  std::string shell;
};

// Asks the node's own `getent` and `id`: the C library in our packages may not be able to load the node's
// LDAP or SSSD modules. It blocks.
Result<User> find_user(const std::string& name);

// What a job of that user starts with. The agent's own environment is not for other users to see.
Environment environment_for(const User& user);

}  // namespace npuward
