#include "daemon/run/local_run.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <csignal>

#include "daemon/agent/agent_service.h"
#include "daemon/io/addresses.h"
#include "daemon/io/scratch_directory.h"
#include "daemon/run/run_link.h"
#include "recovery/controller/pinned_placement.h"

namespace npuward {
namespace {

constexpr Duration description_interval = 100ms;
// For a launcher whose process will not die, or a node that has hung.
constexpr Duration clean_up_timeout = 15s;

class LocalRun {
 public:
  LocalRun(EventLoop& loop, const RunPlan& plan, const RunObserver& observer)
      : loop_(loop), plan_(plan), observer_(observer) {}

  Result<RunOutcome> run(const std::filesystem::path& scratch) {
    AgentSettings settings{
        .node = host_name(), .address = "127.0.0.1", .state_directory = scratch, .probe = plan_.probe};
    if (const auto linked = link_up(settings); !linked) return fail(linked.error());
    labels_[controller::pinned_chips_label] = fmt::to_string(fmt::join(plan_.chips, ","));
    labels_[run_name_label] = settings.node;
    agent_.emplace(loop_, settings, true, [this](FromAgent message) { send(std::move(message)); });
    if (const auto opened = agent_->open(); !opened) return fail(opened.error());

    std::vector<int> signals = plan_.user_signals;
    signals.insert(signals.end(), {SIGINT, SIGTERM});
    // nohup has asked for SIGHUP to be ignored.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals.push_back(SIGHUP);
    const Subscription on_signal = loop_.on_signal(signals, [this](int signal) { cancel(signal); });
    if (observer_.on_description || plan_.gathering) describe();
    loop_.run();
    if (!outcome_ && agent_->has_launchers()) {
      // Without its agent, a launcher stops its ranks gracefully and exits.
      agent_.reset();
      while (::wait(nullptr) > 0 || errno == EINTR) {
      }
    }
    return outcome_;
  }

 private:
  Result<> link_up(AgentSettings& settings) {
    const RunLink::Callbacks callbacks{
        .to_agent = [this](ToAgent message) { receive(std::move(message)); },
        .on_connected = [this] { agent_->controller_reached(); },
        .on_event = [this](const JobEvent& event) { on_event(event); },
        .on_news = observer_.on_news,
        .on_fatal = [this](std::string why) { abandon(fail(std::move(why))); }};
    const auto keep = [this](std::unique_ptr<RunLink>&& link) { link_ = std::move(link); };
    if (!plan_.gathering) return host_run(loop_, plan_, settings.node, callbacks).map(keep);

    const Gathering& gathering = *plan_.gathering;
    const auto route = route_to(gathering.host);
    if (!route) return fail(route.error());
    // Several may run on one machine.
    settings.node += '-' + std::to_string(gathering.node_rank.value_or(::getpid()));
    if (gathering.node_rank) labels_[controller::pinned_rank_label] = std::to_string(*gathering.node_rank);
    settings.address = gathering.own_address.empty() ? route->own_address : gathering.own_address;
    // With no ranks given, the first to listen at the endpoint is the host.
    if (gathering.node_rank ? gathering.node_rank == 0 : route->is_local) {
      auto hosted = host_run(loop_, plan_, settings.node, callbacks).map(keep);
      if (hosted || gathering.node_rank) {
        labels_[controller::pinned_rank_label] = "0";
        // The others know us by this name, whatever it resolves to here.
        if (gathering.own_address.empty() && gathering.host != "localhost") settings.address = gathering.host;
        return hosted;
      }
    }
    return join_run(loop_, gathering, callbacks).map(keep);
  }

  void send(FromAgent message) {
    if (auto* report = std::get_if<NodeReport>(&message)) {
      report->labels = labels_;
      if (!report->probe_owed && std::exchange(last_reason_, report->health.reason) != report->health.reason)
        observer_.on_health(report->health);
    }
    link_->send(std::move(message));
  }

  // Each node runs its own command line, in its own environment.
  void receive(ToAgent message) {
    if (auto* order = std::get_if<NodeOrder>(&message);
        order != nullptr && order->order.launch.ranks && plan_.spec.ranks) {
      RankCommand& ranks = *order->order.launch.ranks;
      if (ranks.count != plan_.spec.ranks->count) {
        return abandon(
            fail(fmt::format("--nproc-per-node is {} here and {} on the first node; they must be the same",
                             plan_.spec.ranks->count, ranks.count)));
      }
      ranks = *plan_.spec.ranks;
    }
    if (agent_) agent_->receive(std::move(message));
  }

  void on_event(const JobEvent& event) {
    observer_.on_event(event);
    if (const auto state = named<JobState>(event.reason); state && has_ended(*state) && !next_description_)
      describe();
  }

  void cancel(int signal) {
    const bool insists = std::exchange(signal_, signal) != 0 && signal == SIGINT;
    link_->ask(CancelJob{name(), insists}, [this](const Reply& reply) {
      // There is no job yet, or no controller.
      if (std::holds_alternative<Refused>(reply) && !has_ended_)
        abandon(fail("stopped by " + describe_exit(signal_)));
    });
  }

  void describe() {
    link_->ask(GetJob{name()}, [this](const Reply& reply) {
      const auto* job = std::get_if<JobDetail>(&reply);
      if (job != nullptr && observer_.on_description) observer_.on_description(*job);
      if (job == nullptr || !has_ended(job->summary.state)) {
        next_description_ = loop_.after(description_interval, [this] { describe(); });
        return;
      }
      has_ended_ = true;
      outcome_ = RunOutcome{*job, signal_};
      stop_when_clean(loop_.now() + clean_up_timeout);
    });
  }

  void abandon(Result<RunOutcome> outcome) {
    if (!has_ended_) outcome_ = std::move(outcome);
    loop_.stop();
  }

  void stop_when_clean(Time at_the_latest) {
    if ((!agent_->has_launchers() && !link_->is_needed()) || loop_.now() >= at_the_latest)
      return loop_.stop();
    clean_up_ = loop_.after(2ms, [this, at_the_latest] { stop_when_clean(at_the_latest); });
  }

  [[nodiscard]] JobName name() const { return {plan_.spec.project, plan_.spec.name}; }

  EventLoop& loop_;
  const RunPlan& plan_;
  const RunObserver& observer_;
  Labels labels_;
  std::unique_ptr<RunLink> link_;
  std::optional<AgentService> agent_;
  std::optional<std::string> last_reason_;
  int signal_ = 0;
  bool has_ended_ = false;
  Result<RunOutcome> outcome_;
  Subscription next_description_;
  Subscription clean_up_;
};

}  // namespace

Result<RunOutcome> run_locally(RunPlan plan, const RunObserver& observer) {
  // The observer hears all that matters, and a closed terminal must not end the job before it has saved.
  if (spdlog::get_level() != spdlog::level::trace) spdlog::set_level(spdlog::level::off);
  std::signal(SIGPIPE, SIG_IGN);
  const ScratchDirectory scratch;
  // Silence is measured on the log files.
  auto& ranks = plan.spec.ranks;
  if (plan.spec.policy.log_timeout && ranks && ranks->log_directory.empty())
    ranks->log_directory = scratch.path();
  EventLoop loop;
  return LocalRun(loop, plan, observer).run(scratch.path());
}

}  // namespace npuward
