#include "daemon/run/embedded_cluster.h"

#include <spdlog/spdlog.h>

#include <csignal>

#include "daemon/agent/agent_service.h"
#include "daemon/controller/controller_service.h"
#include "daemon/io/scratch_directory.h"

namespace npuward {
namespace {

constexpr Duration description_interval = 100ms;
// For a launcher whose process will not die.
constexpr Duration clean_up_timeout = 15s;

class EmbeddedCluster {
 public:
  EmbeddedCluster(EventLoop& loop, Store store, const AgentSettings& settings, const RunObserver& observer)
      : loop_(loop),
        observer_(observer),
        controller_(
            loop, std::move(store), {.nodes = {settings.node}},
            {.to_node = [this](const std::string&, ToAgent message) { agent_.receive(std::move(message)); },
             .on_history = [this](const controller::AppendHistory& history) { on_history(history); },
             .on_node_change =
                 [this](const controller::NodeChanged& changed) { observer_.on_health(changed.health); },
             .on_fatal = [this](std::string why) { end(fail(std::move(why))); }}),
        agent_(loop, settings, true, [this, node = settings.node](FromAgent message) {
          controller_.receive(node, std::move(message));
        }) {}

  Result<RunOutcome> run(const JobSpec& spec) {
    if (const auto opened = agent_.open(); !opened) return fail(opened.error());
    name_ = {spec.project, spec.name};
    controller_.ask(caller_, SubmitJob{spec}, [this](const Reply& reply) {
      if (const auto* refused = std::get_if<Refused>(&reply)) return end(fail(refused->reason));
      submitted_ = true;
      if (signal_ != 0) cancel(false);
      if (observer_.on_description) describe();
    });
    std::vector<int> signals{SIGINT, SIGTERM};
    // nohup has asked for SIGHUP to be ignored.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals.push_back(SIGHUP);
    const Subscription on_signal = loop_.on_signal(signals, [this](int signal) {
      const bool insists = std::exchange(signal_, signal) != 0 && signal == SIGINT;
      if (submitted_) cancel(insists);
    });
    loop_.run();
    return outcome_;
  }

 private:
  void cancel(bool force) {
    controller_.ask(caller_, CancelJob{name_, force}, [](const Reply&) {});
  }

  void on_history(const controller::AppendHistory& history) {
    for (const JobEvent& event : history.chronicle.events) {
      observer_.on_event(event);
      if (const auto state = named<JobState>(event.reason); state && has_ended(*state)) describe();
    }
  }

  void describe() {
    controller_.ask(caller_, GetJob{name_}, [this](const Reply& reply) {
      const auto* job = std::get_if<JobDetail>(&reply);
      if (job == nullptr) return end(fail(std::get<Refused>(reply).reason));
      if (observer_.on_description) observer_.on_description(*job);
      if (has_ended(job->summary.state)) return end(RunOutcome{*job, signal_});
      next_description_ = loop_.after(description_interval, [this] { describe(); });
    });
  }

  void end(Result<RunOutcome> outcome) {
    outcome_ = std::move(outcome);
    next_description_.reset();
    stop_when_clean(loop_.now() + clean_up_timeout);
  }

  void stop_when_clean(Time at_the_latest) {
    if (!agent_.has_launchers() || loop_.now() >= at_the_latest) return loop_.stop();
    clean_up_ = loop_.after(2ms, [this, at_the_latest] { stop_when_clean(at_the_latest); });
  }

  EventLoop& loop_;
  const RunObserver& observer_;
  const Principal caller_{.name = "a signal", .access = Access::cluster_operator};
  ControllerService controller_;
  AgentService agent_;
  JobName name_;
  bool submitted_ = false;
  int signal_ = 0;
  Result<RunOutcome> outcome_;
  Subscription next_description_;
  Subscription clean_up_;
};

}  // namespace

Result<RunOutcome> run_embedded(JobSpec spec, const ProbeSettings& probe, const RunObserver& observer) {
  // The observer hears all that matters, and a closed terminal must not end the job before it has saved.
  spdlog::set_level(spdlog::level::off);
  std::signal(SIGPIPE, SIG_IGN);
  const ScratchDirectory state;
  // Silence is measured on the log files.
  if (spec.policy.log_timeout && spec.ranks && spec.ranks->log_directory.empty())
    spec.ranks->log_directory = state.path();
  auto store = Store::open(":memory:");
  if (!store) return fail(store.error());
  EventLoop loop;
  const AgentSettings settings{
      .node = host_name(), .address = "127.0.0.1", .state_directory = state.path(), .probe = probe};
  return EmbeddedCluster(loop, std::move(*store), settings, observer).run(spec);
}

}  // namespace npuward
