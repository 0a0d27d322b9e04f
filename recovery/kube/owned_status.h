#pragma once

// An AscendJob's status, in the shape that the Ascend Operator gives it.

#include "recovery/controller/records.h"
#include "recovery/kube/call.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

Call write_status(const Metadata& job, const controller::JobRecord& record);
Call write_refusal(const Metadata& job, const std::string& why);

// Neither we nor another owner have taken it up. One with a status and no record may have run already.
bool is_new_job(std::string_view json);

}  // namespace npuward::kube
