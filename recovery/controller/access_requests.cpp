// The controller's answers about keys.

#include "recovery/controller/controller_core.h"

namespace npuward {

std::string describe_change(const AccessRequest& /*request*/) { return {}; }

namespace controller {

Core::Served Core::serve(const Asked& asked, const AccessRequest& /*request*/) {
  if (const auto allowed = require(asked.principal, Access::cluster_operator); !allowed)
    return fail(allowed.error());
  KeyList list;
  for (const auto& [key, principal] : keyring_.configured())
    list.keys.push_back({principal.name, principal.access, key});
  return list;
}

}  // namespace controller
}  // namespace npuward
