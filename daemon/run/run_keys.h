#pragma once

#include "daemon/wire/keys.h"

namespace npuward {

// All three follow from one secret that the nodes of a run share.
struct RunKeys {
  KeyPair controller;
  KeyPair node;
  KeyPair user;
};

// From NPUWARD_KEY, or else from a private file in the user's home, which is made if need be.
Result<RunKeys> load_run_keys();

// How to give every node the same secret.
std::string run_key_advice();

}  // namespace npuward
