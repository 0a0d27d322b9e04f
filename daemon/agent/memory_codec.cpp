#include "daemon/wire/codec_definitions.h"
#include "recovery/agent/node_core.h"

namespace npuward {

NPUWARD_TEXT_CODEC(agent::NodeMemory)

}  // namespace npuward
