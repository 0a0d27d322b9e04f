#pragma once

#include "config/job_spec.h"

namespace npuward {

// Replaces $(NAME) as Kubernetes does: one that names no variable stays, and $$ escapes a $.
std::string expand_references(std::string_view text, const Environment& variables);

}  // namespace npuward
