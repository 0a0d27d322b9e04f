#include "recovery/controller/replay.h"

#include <fmt/format.h>

#include <climits>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "daemon/io/files.h"
#include "daemon/wire/codec.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;
using controller::Recording;
using controller::Replay;

constexpr std::uintmax_t largest_saved_file = std::uintmax_t{64} << 20U;

struct Options : ClusterOptions {
  std::string incident;
  std::vector<std::string> configs;
  std::string save;
  Format format = Format::table;
};

Recording read_saved(const fs::path& file) {
  if (fs::file_size(file) > largest_saved_file)
    throw CommandError{
        exit_usage, fmt::format("{} is over the limit of {} MiB", file.string(), largest_saved_file >> 20U)};
  return or_exit(
      exit_usage, read_file(file).and_then(decode_text<Recording>).map_error([&](const std::string& why) {
        return fmt::format("{} is not what `npuward replay --save` writes: {}", file.string(), why);
      }));
}

// "JOB" or "JOB/NUMBER"
Recording fetch(const Options& options) {
  const auto slash = options.incident.find('/');
  GetRecording question;
  if (slash != std::string::npos) {
    const auto number = parse_integer(options.incident.substr(slash + 1), 1, INT_MAX);
    if (!number)
      throw CommandError{exit_usage, in_quotes(options.incident) + " is neither JOB, JOB/NUMBER nor a file"};
    question.incident = *number;
  }
  Cluster cluster(options);
  question.job = cluster.find_job(options.incident.substr(0, slash));
  return or_exit(exit_failure, decode<Recording>(cluster.ask(question).bytes));
}

void add_lines(std::vector<Row>& rows, Cell label, const std::vector<std::string>& decisions) {
  if (decisions.empty()) rows.push_back({label, "do nothing yet"});
  for (const std::string& decision : decisions) rows.push_back({std::exchange(label, " "), decision});
}

void fill(Page& page, const Replay& replay) {
  page.paragraph(fmt::format("Incident {} of {}: {}", replay.incident, replay.job, replay.cause));
  std::vector<Row> rows;
  for (const auto& [after, decisions] : replay.same) add_lines(rows, format_duration(after), decisions);
  if (!rows.empty()) {
    page.blank_line();
    page.table({"AFTER", "DECISION"}, std::exchange(rows, {}));
  }
  if (!replay.difference) {
    return page.heading({replay.cut_short ? "Every decision is the same, as far as the recording goes."
                                          : "Every decision is the same.",
                         Tone::good});
  }
  page.heading({"The first difference, after " + format_duration(replay.difference->seconds), Tone::caution});
  add_lines(rows, "Recorded", replay.difference->recorded);
  add_lines(rows, "Replayed", replay.difference->replayed);
  page.align(rows, 2);
}

int replay_incident(const Options& given) {
  Options options = given;
  std::vector<std::string> policy_files;
  for (const std::string& file : options.configs)
    (names_a_controller(file) ? options.config : policy_files.emplace_back()) = file;
  const Recording recording =
      fs::is_regular_file(options.incident) ? read_saved(options.incident) : fetch(options);
  Policies policies = or_exit(exit_usage, policies_of(recording).map_error([&](const std::string& why) {
    return options.incident + ": " + why;
  }));
  for (const std::string& file : policy_files)
    policies = or_exit(exit_usage, load_policy_file(file, policies));
  if (!options.save.empty()) or_exit(exit_failure, replace_file(options.save, encode_text(recording), 0600));
  const Replay outcome = replay(recording, policies);
  report(options.format, outcome, fill);
  return outcome.difference && policy_files.empty() ? exit_failure : 0;
}

}  // namespace

void add_replay(Command& root) {
  Command& command =
      root.subcommand("replay", "Make an incident's decisions again, or see what another policy would do");
  Options& options = command.runs(replay_incident);
  command.argument("INCIDENT", "JOB for its latest, JOB/NUMBER, or a file from --save",
                   into(options.incident));
  command.repeated("--config", "FILE",
                   "Another policy: a job file, some of its labels, or the controller's settings. The CLI's "
                   "settings name the cluster, as elsewhere",
                   onto(options.configs));
  command.option("--save", "FILE", "Also write the recorded inputs, to replay them with no cluster",
                 into(options.save));
  command.option("-p,--project", "PROJECT", "The project, in place of the configured one",
                 into(options.project, parse_object_name));
  add_format_flag(command, options.format);
}

}  // namespace npuward
