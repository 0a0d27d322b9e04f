#include <fmt/format.h>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  Format format = Format::table;
};

void fill(Page& page, const std::vector<NodeView>& nodes) {
  if (nodes.empty()) return page.paragraph("No nodes.");
  std::vector<Row> rows;
  rows.reserve(nodes.size());
  for (const NodeView& node : nodes) {
    rows.push_back({node.name, state_cell(node.state), node.capacity, node.allocatable, node.allocated,
                    fmt::to_string(fmt::join(node.jobs, ",")), node.reason});
  }
  page.table({"NAME", "STATE", "CAPACITY", "ALLOCATABLE", "ALLOCATED", "JOBS", "REASON"}, std::move(rows));
}

int list_nodes(const Options& options) {
  report(options.format, Cluster(options).ask(ListNodes{}).nodes, fill);
  return 0;
}

}  // namespace

void add_nodes(Command& root) {
  Command& command = root.subcommand("nodes", "List the nodes, their health and their chips");
  Options& options = command.runs(list_nodes);
  add_format_flag(command, options.format);
  add_config_flag(command, options);
}

}  // namespace npuward
