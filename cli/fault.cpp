#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

#include "health/public_fault.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  std::string node;
  std::string file;
  std::optional<LogicId> chip;
  std::string code;
  std::string id;
  std::string message;
  std::optional<FaultLevel> level;
  std::optional<Duration> lasts;
  Format format = Format::table;
};

int send(const Options& options, const OutsideFault& fault) {
  report_done(options.format, Cluster(options).ask(ReportFaults{{fault}}));
  return 0;
}

OutsideFault addressed(const Options& options) {
  OutsideFault outside{.node = options.node, .id = options.id.empty() ? options.code : options.id};
  if (options.chip) outside.chips = {*options.chip};
  return outside;
}

int report_file(const Options& options) {
  if (options.chip || options.lasts || !(options.code + options.id + options.message).empty())
    throw CommandError{exit_usage, "--file describes its own faults, so only --level can go with it"};
  std::vector<PublicFault> listed;
  or_exit(exit_usage, read_yaml_file(options.file, [&](const std::vector<Field>& messages) {
            for (const Field& message : messages)
              std::ranges::move(read_public_faults(message, options.level), std::back_inserter(listed));
          }));
  Cluster cluster(options);
  std::map<std::string, std::vector<ChipHealth>> chips;
  for (NodeView& node : cluster.ask(ListNodes{}).nodes) chips[node.name] = std::move(node.chips);
  ReportFaults request;
  for (const PublicFault& fault : listed)
    request.faults.push_back(or_exit(exit_failure, locate(fault, chips[fault.outside.node])));
  report_done(options.format, cluster.ask(request));
  return 0;
}

int report_fault(const Options& options) {
  if (options.file.empty() == options.node.empty())
    throw CommandError{exit_usage, "give either a node or --file"};
  if (!options.file.empty()) return report_file(options);
  if (options.code.empty() && !options.level) throw CommandError{exit_usage, "give --code, --level or both"};
  if (options.lasts == 0s) throw CommandError{exit_usage, "--for must be more than 0 s"};
  OutsideFault outside = addressed(options);
  outside.fault = options.code.empty() ? Fault{.level = options.level.value_or(FaultLevel::not_handle)}
                                       : or_exit(exit_usage, outside_fault(options.code, options.level));
  if (!options.message.empty()) outside.fault.meaning = options.message;
  if (outside.id.empty()) outside.id = name_of(outside.fault.level);
  outside.lasts = options.lasts;
  return send(options, outside);
}

int clear_fault(const Options& options) {
  OutsideFault outside = addressed(options);
  outside.clears = true;
  return send(options, outside);
}

void add_shared_flags(Command& command, Options& options) {
  command.option("--chip", "N", "The chip's logic id; otherwise the whole node",
                 into(options.chip, parse_chip));
  command.option("--code", "HEX", "The fault's code", into(options.code, [](const std::string& typed) {
                   return outside_fault(typed, FaultLevel::not_handle).map(&Fault::code);
                 }));
  command.option("--id", "TEXT", "A name for the fault (its code)", into(options.id));
  add_format_flag(command, options.format);
  add_config_flag(command, options);
}

}  // namespace

void add_fault_commands(Command& root) {
  Command& fault = root.subcommand("fault", "Tell npuward of faults that other systems have found");
  Command& report = fault.subcommand("report", "Raise a fault, which stays until it is cleared");
  Options& raised = report.runs(report_fault);
  report.option("NODE", "NODE", "The node", into(raised.node));
  report.option("-f,--file", "FILE", "MindCluster's public-fault JSON instead, or - for standard input",
                into(raised.file, parse_input_file));
  report.option("--level", "LEVEL",
                "Such as SubHealthFault or SeparateNPU (the code's own); with --file, for unlisted codes",
                into(raised.level, parse_name<FaultLevel>));
  report.option("--message", "TEXT", "What is wrong", into(raised.message));
  report.option("--for", "DURATION", "Clear it by itself after this long",
                into(raised.lasts, parse_duration));
  add_shared_flags(report, raised);

  Command& clear =
      fault.subcommand("clear", "Clear a node's reported faults and drills: all, or those named");
  Options& cleared = clear.runs(clear_fault);
  clear.argument("NODE", "The node", into(cleared.node));
  add_shared_flags(clear, cleared);
}

}  // namespace npuward
