#include "config/layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/text.h"

namespace npuward {
namespace {

constexpr std::uint32_t only(int count) { return std::uint32_t{1} << count; }
constexpr std::uint32_t up_to(int most) { return only(most + 1) - only(1); }
constexpr std::uint32_t even_up_to(int most) { return up_to(most) & 0x5555'5555U; }

constexpr std::uint32_t half_counts = only(1) | only(2) | only(4);
constexpr std::uint32_t module_counts = half_counts | only(8);
constexpr std::uint32_t box_counts = up_to(8) | even_up_to(16);

constexpr Layout also_called(std::string_view name, Layout layout) {
  layout.name = name;
  return layout;
}

constexpr Layout cards{"chip1-node2", 1, 2, up_to(2), only(2)};
constexpr Layout half{"chip4-node4", 4, 4, half_counts, half_counts};
constexpr Layout a2{"chip8-node8", 8, 8, up_to(8), up_to(8)};
constexpr Layout a2_box{"chip8-node16", 8, 16, box_counts, box_counts};
constexpr Layout a3{"chip2-node16", 2, 16, only(1) | even_up_to(16), even_up_to(16)};
constexpr Layout a3_super_pod{"chip2-node16-sp", 2, 16, a3.counts, only(16), true};

constexpr std::array layouts{
    cards,
    half,
    a2,
    a2_box,
    a3,
    a3_super_pod,
    Layout{"chip4-node8", 4, 8, up_to(8), up_to(8)},
    Layout{"chip4-node16", 4, 16, up_to(16), up_to(16)},
    Layout{"chip1-node8", 1, 8, up_to(8), up_to(8)},
    Layout{"chip1-node16", 1, 16, up_to(16), up_to(16)},
    Layout{"chip2-node8", 2, 8, only(1) | even_up_to(8), even_up_to(8)},
    Layout{"chip2-node8-sp", 2, 8, only(1) | even_up_to(8), only(8), true},
    Layout{"chip8-node8-sp", 8, 8, up_to(8), up_to(8), true},
    Layout{"chip8-node8-ra64-sp", 8, 8, up_to(8), up_to(8), true},
    Layout{"module", 4, 8, module_counts, module_counts, false, true},
    also_called("half", half),
    also_called("card", cards),
    Layout{"card-910b-2", 1, 2, up_to(2), up_to(2)},
    also_called("module-910b-8", a2),
    also_called("module-910b-16", a2_box),
    also_called("module-a3-16", a3),
    also_called("module-a3-16-super-pod", a3_super_pod),
};

// "1, 2 or 4"
std::string one_of(std::vector<int> numbers) {
  const int last = numbers.back();
  numbers.pop_back();
  return numbers.empty() ? std::to_string(last) : fmt::format("{} or {}", fmt::join(numbers, ", "), last);
}

}  // namespace

const Layout* find_layout(std::string_view name) {
  const auto found =
      std::ranges::find_if(layouts, [&](const Layout& layout) { return same_word(name, layout.name); });
  return found == layouts.end() ? nullptr : &*found;
}

std::vector<std::string_view> layout_names() {
  std::vector<std::string_view> names;
  for (const Layout& layout : layouts) names.push_back(layout.name);
  return names;
}

std::string_view chip_model_in(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (has("910") || has("1980")) return "Ascend910";
  if (has("310P") || has("310p")) return "Ascend310P";
  return has("310") ? "Ascend310" : "";
}

Result<> check_npu_count(const Layout& layout, int npus, bool distributed) {
  std::vector<int> allowed;
  for (int count = 1; count <= layout.node_size; ++count) {
    if ((distributed ? layout.distributed_counts : layout.counts) & only(count)) allowed.push_back(count);
  }
  if (npus == 0 || std::ranges::binary_search(allowed, npus)) return {};
  return fail(fmt::format("on {}, a replica{} takes {} NPUs, not {}", layout.name,
                          distributed ? " of a distributed job" : "", one_of(allowed), npus));
}

Result<> check_sp_block(const JobSpec& spec) {
  const int block = spec.topology.sp_block;
  const int total = npu_count(spec);
  if (block < 0) return fail("sp-block cannot be negative");
  if (block == 0 || total == 0) return {};
  const int each = std::ranges::max(spec.roles, {}, &Role::npus).npus;
  if (each * replicas_with_npus(spec) != total)
    return fail("with sp-block, every replica that has NPUs must ask for the same number");
  if (block % each == 0 && total % block == 0) return {};
  std::vector<int> allowed;
  for (int size = each; size <= total; size += each) {
    if (total % size == 0) allowed.push_back(size);
  }
  return fail(fmt::format(
      "sp-block is {}, but must be a multiple of a replica's {} NPUs that divides the job's {}; use {}",
      block, each, total, one_of(allowed)));
}

int replicas_with_npus(const JobSpec& spec) {
  int count = 0;
  for (const Role& role : spec.roles) count += role.npus > 0 ? role.replicas : 0;
  return count;
}

}  // namespace npuward
