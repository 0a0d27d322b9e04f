#include "cli/node_page.h"

#include <fmt/format.h>

#include <array>

#include "cli/job_page.h"

namespace npuward {
namespace {

constexpr auto hold_verbs = std::to_array<std::string_view>({"cordoned", "drained", "reserved"});

std::string with_unit(std::optional<int> amount, std::string_view unit) {
  return amount ? fmt::format("{}{}", *amount, unit) : "";
}

Cell level_cell(std::optional<FaultLevel> level) {
  if (!level) return "";
  return {name_of(*level), withholds_chip(*level) ? Tone::bad : Tone::caution};
}

std::string describe_fence(const Fence& fence) {
  return fmt::format("by {}{}, {} ago", fence.by, fence.reason.empty() ? "" : " (" + fence.reason + ')',
                     age_of(fence.since));
}

}  // namespace

std::string describe_hold(const NodeView& node) {
  if (!node.hold) return "";
  return fmt::format("{} by {}{}", hold_verbs.at(static_cast<std::size_t>(node.hold->kind)), node.hold->by,
                     node.hold->reason.empty() ? "" : " (" + node.hold->reason + ')');
}

void add_chips(Page& page, const std::vector<ChipHealth>& chips, int indent) {
  std::vector<Row> rows;
  std::vector<Row> faults;
  for (const ChipHealth& chip : chips) {
    const int id = static_cast<int>(chip.logic_id);
    const std::string total = chip.memory_total_mb ? fmt::format(" / {} MB", *chip.memory_total_mb) : " MB";
    rows.push_back({id, fmt::format("{}/{}", static_cast<int>(chip.card), static_cast<int>(chip.chip)),
                    chip.name, chip.health, with_unit(chip.temperature_c, " C"),
                    with_unit(chip.aicore_percent, "%"), with_unit(chip.memory_used_mb, total),
                    level_cell(chip.level)});
    for (const Fault& fault : chip.faults)
      faults.push_back({id, fault.code, level_cell(fault.level), fault.meaning});
  }
  page.table({"ID", "CARD/CHIP", "NAME", "HEALTH", "TEMP", "AICORE", "MEMORY", "LEVEL"}, std::move(rows),
             indent);
  if (faults.empty()) return;
  page.blank_line();
  page.table({"ID", "CODE", "LEVEL", "MEANING"}, std::move(faults), indent);
}

void add_node_description(Page& page, const NodeDescription& report) {
  const NodeView& node = report.node;
  page.fields({{"Name", node.name},
               {"State", state_cell(node.state)},
               {"Reason", node.reason},
               {"Hold", node.hold ? describe_hold(node) + ", " + age_of(node.hold->since) + " ago" : ""},
               {"Fenced", node.fence ? describe_fence(*node.fence) : ""},
               {"Mode", node.observed ? "observe" : ""},
               {"Address", node.address},
               {"Last heard", node.last_heard ? date_and_age(*node.last_heard) : ""},
               {"Labels", as_pairs(node.labels)},
               {"NPUs", fmt::format("{} in all, {} allocatable, {} allocated", node.capacity,
                                    node.allocatable, node.allocated)},
               {"Jobs", fmt::to_string(fmt::join(node.jobs, ", "))}});
  if (!node.chips.empty()) {
    page.heading("Chips");
    add_chips(page, node.chips, section_indent);
  }
  if (!node.faults.empty()) {
    std::vector<Row> rows;
    rows.reserve(node.faults.size());
    for (const Fault& fault : node.faults)
      rows.push_back({fault.code, level_cell(fault.level), fault.meaning});
    page.heading("Faults of the whole node");
    page.table({"CODE", "LEVEL", "MEANING"}, std::move(rows), section_indent);
  }
  add_cluster_events(page, report.events);
}

}  // namespace npuward
