#include "daemon/agent/survey.h"

#include "daemon/agent/prober.h"
#include "daemon/agent/sources.h"

namespace npuward {

NodeHealth survey_once(const ProbeSettings& probe, HealthSettings settings) {
  for (ScriptCheck& script : settings.host.checks) script.times = 1;
  const NodeHealth reading = read_health_once(probe);
  EventLoop loop;
  Assessor assessor(settings, {}, {});
  assessor.on_reading(loop.now(), reading);
  // Twice, for the findings that an agent waits to see again.
  const auto tell = [&](const Evidence& evidence) {
    assessor.on_evidence(loop.now(), evidence);
    assessor.on_evidence(loop.now(), evidence);
  };
  Subscription first_rounds(nullptr, [&](void*) { loop.post([&] { loop.stop(); }); });
  const SourceContext context{loop, probe, std::move(settings), reading.chips, tell, first_rounds};
  const Subscription checks = watch_checks(context);
  const Subscription network = reading.chips.empty() ? nullptr : watch_network(context);
  first_rounds.reset();
  loop.run();
  return assessor.assess(loop.now());
}

}  // namespace npuward
