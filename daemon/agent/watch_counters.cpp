#include "daemon/agent/poll.h"
#include "daemon/agent/prober.h"
#include "daemon/agent/sources.h"

namespace npuward {

Subscription watch_counters(const SourceContext& context) {
  if (!context.settings.trends.enabled) return nullptr;
  const auto plan = [&context](Poll& poll) {
    std::set<CardId> cards;
    for (const ChipHealth& chip : context.chips) {
      if (!severity_of(chip.health)) continue;
      if (cards.insert(chip.card).second) {
        poll.ask(about_chip({"info", "-t", "ecc"}, chip, true), parse_ecc,
                 [&context, card = chip.card](const auto& all) {
                   for (const auto& [id, counts] : all) context.tell(EccReading{{card, id}, counts});
                 });
      }
      poll.ask(about_chip({"info", "-t", "hccs"}, chip, is_addressed_by_card(chip)), parse_hccs_lanes,
               [&context, address = chip.address()](int lanes) {
                 context.tell(LanesReading{address, lanes});
               });
    }
  };
  return std::make_shared<Poll>(context, context.probe.npu_smi, context.settings.trends.interval,
                                context.probe.timeout, plan);
}

}  // namespace npuward
