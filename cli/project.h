#pragma once

#include "cli/report.h"

namespace npuward {

std::string describe_members(const ProjectView& project);
void add_secrets(Page& page, const std::vector<SecretView>& secrets, int indent = 0);

}  // namespace npuward
