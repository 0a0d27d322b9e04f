#include <fmt/format.h>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/node_page.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  Format format = Format::table;
};

std::string explain(const NodeView& node) {
  std::string text = node.observed ? "observe mode; " : "";
  if (node.hold) text += describe_hold(node) + "; ";
  return node.reason.empty() ? text.substr(0, text.rfind("; ")) : text + node.reason;
}

void fill(Page& page, const std::vector<NodeView>& nodes) {
  if (nodes.empty()) return page.paragraph("No nodes.");
  const bool shows_labels = verbosity() >= Verbosity::verbose;
  std::vector<std::string_view> header{"NAME",      "STATE", "CAPACITY", "ALLOCATABLE",
                                       "ALLOCATED", "JOBS",  "REASON"};
  if (shows_labels) header.emplace_back("LABELS");
  std::vector<Row> rows;
  rows.reserve(nodes.size());
  for (const NodeView& node : nodes) {
    rows.push_back({node.name, state_cell(node.state), node.capacity, node.allocatable, node.allocated,
                    fmt::to_string(fmt::join(node.jobs, ",")), explain(node)});
    if (shows_labels) rows.back().emplace_back(as_pairs(node.labels));
  }
  page.table(header, std::move(rows));
}

int list_nodes(const Options& options) {
  const NodeList list = Cluster(options).ask(ListNodes{});
  report_list(options.format, list.nodes, fill);
  if (!list.breaker.reason.empty()) {
    print_warnings({"the breaker holds evictions until `npuward breaker resume`: " + list.breaker.reason});
  }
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
