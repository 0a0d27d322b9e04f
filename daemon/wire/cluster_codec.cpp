#include "daemon/wire/codec_definitions.h"
#include "daemon/wire/envelopes.h"
#include "recovery/node_messages.h"

namespace npuward {

NPUWARD_BINARY_CODEC(ToAgent)
NPUWARD_BINARY_CODEC(FromAgent)
NPUWARD_BINARY_CODEC(NumberedRequest)
NPUWARD_BINARY_CODEC(NumberedReply)
NPUWARD_TEXT_CODEC(LauncherRecord)

}  // namespace npuward
