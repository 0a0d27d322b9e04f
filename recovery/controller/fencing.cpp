// How a silent node comes to be known as dead.

#include "recovery/controller/controller_core.h"

namespace npuward::controller {

Core::Served Core::serve(const Asked& /*asked*/, const FenceNode& /*request*/) { return fail("not yet"); }

void Core::on(FenceEnded& /*ended*/) {}

}  // namespace npuward::controller
