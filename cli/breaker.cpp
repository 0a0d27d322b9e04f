#include <fmt/format.h>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  SetBreaker change;
  Format format = Format::table;
};

void fill(Page& page, const BreakerView& breaker) {
  page.fields(
      {{"State", {name_of(breaker.state), breaker.state == BreakerState::closed ? Tone::good : Tone::bad}},
       {"Reason", breaker.reason},
       {"Limit", fmt::format("{} nodes in {}", breaker.limit, format_duration(breaker.window))},
       {"Evicted lately", fmt::to_string(fmt::join(breaker.evicted, ", "))},
       {"Held", fmt::to_string(fmt::join(breaker.held, ", "))}});
}

int show(const Options& options) {
  report(options.format, Cluster(options).ask(GetBreaker{}), fill);
  return 0;
}

int change(const Options& options) {
  report_done(options.format, Cluster(options).ask(options.change));
  return 0;
}

}  // namespace

void add_breaker(Command& root) {
  Command& breaker = root.subcommand("breaker", "The limit on how many nodes are evicted for their health");
  const auto add_verb = [&](const char* name, const char* summary, int (*run)(const Options&)) -> Options& {
    Command& command = breaker.subcommand(name, summary);
    Options& options = command.runs(run);
    add_format_flag(command, options.format);
    add_config_flag(command, options);
    return options;
  };
  add_verb("status", "Show whether it is holding evictions", show);
  add_verb("pause", "Hold all evictions for health; crashed jobs still recover", change).change.paused = true;
  add_verb("resume", "Act on the faults that are there now", change);
}

}  // namespace npuward
