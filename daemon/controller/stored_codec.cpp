#include "daemon/wire/codec_definitions.h"
#include "recovery/controller/recording.h"

namespace npuward {

template <>
constexpr bool is_stored<controller::Record> = true;

NPUWARD_TEXT_CODEC(controller::Record)
NPUWARD_TEXT_CODEC(JobEvent)
NPUWARD_TEXT_CODEC(Incident)
NPUWARD_TEXT_CODEC(AuditEntry)
NPUWARD_BINARY_CODEC(controller::Recording)
NPUWARD_TEXT_CODEC(controller::Recording)

}  // namespace npuward
