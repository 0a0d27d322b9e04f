#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  ListAudit question;
  Format format = Format::table;
};

void fill(Page& page, const std::vector<AuditEntry>& entries) {
  if (entries.empty()) return page.paragraph("Nobody has changed anything.");
  std::vector<Row> rows;
  rows.reserve(entries.size());
  for (const AuditEntry& entry : entries) {
    const bool was_refused = entry.outcome == "refused";
    rows.push_back({clock_time(entry.time),
                    entry.actor,
                    Cell(name_of(entry.role)),
                    {entry.outcome, was_refused ? Tone::bad : Tone::plain},
                    was_refused ? entry.action + " (" + entry.answer + ')' : entry.action});
  }
  page.table({"TIME", "WHO", "ROLE", "OUTCOME", "ACTION"}, std::move(rows));
}

int show_audit(const Options& options) {
  report(options.format, Cluster(options).ask(options.question).entries, fill);
  return 0;
}

}  // namespace

void add_audit(Command& root) {
  Command& command = root.subcommand("audit", "List who has changed what, or tried to, oldest first");
  Options& options = command.runs(show_audit);
  command.option("--user", "NAME", "Only this user's", into(options.question.actor));
  command.option("--limit", "N", "The newest to show (50)", into(options.question.limit, 1, 5000));
  add_format_flag(command, options.format);
  add_config_flag(command, options);
}

}  // namespace npuward
