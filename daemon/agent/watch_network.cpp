#include <spdlog/spdlog.h>

#include "daemon/agent/poll.h"
#include "daemon/agent/sources.h"
#include "health/text.h"

namespace npuward {
namespace {

// A link that is down is watched more closely, since the rules ask how long it stayed so.
constexpr Duration down_interval = 5s;
// A host with no such file uses no port, but a file that cannot be read says nothing.
constexpr const char* print_if_there = R"([ ! -e "$1" ] || exec cat "$1")";

class NetworkWatch {
 public:
  explicit NetworkWatch(const SourceContext& context)
      : context_(context),
        settings_(context.settings.network),
        // Even a file is read by a child, since its disk may hang.
        conf_poll_(context, shell, settings_.interval, context.probe.timeout, [this](Poll& poll) {
          poll.ask({"-c", print_if_there, "sh", settings_.conf},
                   [this](const ToolOutcome& outcome) { on_conf(outcome); });
        }) {}

 private:
  static std::vector<std::string> query(PhysicalId port, const char* what) {
    return {"-i", std::to_string(static_cast<int>(port)), what, "-g"};
  }

  void complain(const std::string& what, std::string_view why) {
    if (complaints_.insert(what).second) spdlog::warn("{}: {}", what, text::printable(why));
  }

  void on_conf(const ToolOutcome& outcome) {
    if (outcome.end != ToolOutcome::End::succeeded) {
      return complain("cannot read " + settings_.conf,
                      outcome.errors.empty() ? outcome.detail : outcome.errors);
    }
    conf_ = parse_hccn_conf(outcome.output);
    context_.tell(conf_);
    std::erase_if(down_, [&](PhysicalId port) { return !conf_.contains(port); });
    if (ports_poll_ || conf_.empty()) return;
    ports_poll_.emplace(context_, settings_.hccn_tool, settings_.interval, context_.probe.timeout,
                        [this](Poll& poll) { ask_all(poll); });
  }

  void ask_all(Poll& poll) {
    for (const ChipHealth& chip : context_.chips) {
      const PhysicalId port = chip.physical_id;
      if (!conf_.contains(port)) continue;
      if (!down_.contains(port)) ask_link(poll, port);
      poll.ask(
          query(port, "-link_stat"),
          [this](std::string_view output) { return parse_link_downs(output, settings_.flap_window); },
          [this, port](int downs) { context_.tell(PortReading{.port = port, .recent_downs = downs}); });
      if (!conf_.at(port).has_detect_address) continue;
      poll.ask(query(port, "-net_health"), parse_net_is_reachable, [this, port](bool reachable) {
        context_.tell(PortReading{.port = port, .reachable = reachable});
      });
    }
  }

  void ask_link(Poll& poll, PhysicalId port) {
    poll.ask(query(port, "-link"), [this, port](const ToolOutcome& outcome) {
      const auto is_up = outcome.end == ToolOutcome::End::succeeded ? parse_link_is_up(outcome.output)
                                                                    : fail(outcome.detail);
      if (is_up) return on_link(port, *is_up);
      complain(fmt::format("hccn_tool cannot read port {}", static_cast<int>(port)), is_up.error());
    });
  }

  void on_link(PhysicalId port, bool is_up) {
    context_.tell(PortReading{.port = port, .link_up = is_up});
    if (is_up) {
      down_.erase(port);
      return;
    }
    down_.insert(port);
    if (down_poll_) return;
    down_poll_.emplace(context_, settings_.hccn_tool, std::min(settings_.interval, down_interval),
                       context_.probe.timeout, [this](Poll& poll) {
                         for (const PhysicalId each : down_) ask_link(poll, each);
                       });
  }

  const SourceContext& context_;
  const NetworkSettings& settings_;
  HccnConf conf_;
  std::set<PhysicalId> down_;
  std::set<std::string> complaints_;
  Poll conf_poll_;
  std::optional<Poll> ports_poll_;
  std::optional<Poll> down_poll_;
};

}  // namespace

Subscription watch_network(const SourceContext& context) {
  return context.settings.network.hccn_tool.empty() ? nullptr : std::make_shared<NetworkWatch>(context);
}

}  // namespace npuward
