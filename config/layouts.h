#pragma once

// How a server's chips are wired, by the names that job files use for it.

#include <cstdint>
#include <string_view>
#include <vector>

#include "config/job_spec.h"

namespace npuward {

struct Layout {
  std::string_view name;
  int ring_size = 1;  // Ring N holds the physical ids from N * ring_size.
  int node_size = 1;
  // Bit N is set if a replica may ask for N NPUs.
  std::uint32_t counts = 0;
  std::uint32_t distributed_counts = 0;
  bool in_super_pod = false;
  bool spares_pairs = false;  // It would rather leave two chips of a ring free than one.
};

// A schedule_policy or an accelerator-type, in any letter case. Null if it is neither.
const Layout* find_layout(std::string_view name);
std::vector<std::string_view> layout_names();

// "Ascend910" for a chip called "910B3" or the resource "huawei.com/Ascend910". Empty if it is none that we
// know.
std::string_view chip_model_in(std::string_view name);

// `distributed`: several replicas have NPUs. A replica with none always passes.
Result<> check_npu_count(const Layout& layout, int npus, bool distributed);
Result<> check_sp_block(const JobSpec& spec);

int replicas_with_npus(const JobSpec& spec);

}  // namespace npuward
