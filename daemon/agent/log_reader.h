#pragma once

#include <filesystem>

#include "recovery/node_messages.h"

namespace npuward {

// One chunk of a replica's or a rank's log. Blocks on the disk.
LogAnswer read_log(const std::filesystem::path& logs, const LogQuery& query);

}  // namespace npuward
