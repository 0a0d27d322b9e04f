#pragma once

#include <filesystem>

#include "recovery/node_messages.h"

namespace npuward {

// One chunk of a replica's or a rank's log. Blocks on the disk.
NodeAnswer read_log(const std::filesystem::path& logs, const NodeQuery& query);

}  // namespace npuward
