#pragma once

#include "recovery/controller/troubles.h"

namespace npuward::controller {

// A job hangs when every member that we hear has stalled. The ranks to blame are those that wait for nobody.
// Under a learned timeout, a rank that is still computing makes it a warning instead.
std::vector<Trouble> find_hang(Job& job);

}  // namespace npuward::controller
