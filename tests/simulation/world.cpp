// The world as a whole, and the controller with its store.

#include "tests/simulation/world.h"

#include <fmt/core.h>

#include <algorithm>

namespace npuward::simulation {
namespace {

// After this long, a connection whose peer does not answer is closed.
constexpr Duration link_timeout = 15s;

std::string job_of(const Request& request) {
  if (const auto* submit = std::get_if<SubmitJob>(&request)) return submit->spec.name;
  const auto* cancel = std::get_if<CancelJob>(&request);
  return cancel == nullptr ? "" : cancel->job.name;
}

}  // namespace

World::World(std::uint64_t seed, int nodes, int chips, controller::Core::Start settings)
    : timeline(seed), settings_(std::move(settings)) {
  for (int node = 1; node <= nodes; ++node) {
    Machine& added = machines_.emplace_back();
    added.number = node;
    added.name = name_of_node(node);
    added.chips.chips.resize(chips);
    clear_faults(node);
    start_agent(node);
  }
  start_controller();
  run_for(2s);
}

void World::run_for(Duration span) {
  const Time limit = timeline.now() + span;
  while (timeline.step(limit)) {
  }
}

bool World::run_until(const std::function<bool()>& condition, Duration patience) {
  const Time limit = timeline.now() + patience;
  while (!condition()) {
    if (!timeline.step(limit)) return false;
  }
  return true;
}

void World::submit(const std::string& name, int replicas, int npus, const JobPolicy& policy,
                   const Script& script) {
  submit({.name = name,
          .roles = {{.name = "Master", .replicas = replicas, .npus = npus, .command = {"train"}}},
          .policy = policy},
         script);
}

void World::submit(const JobSpec& spec, const Script& script) {
  const auto reply = offer(spec, script);
  forbid(!run_until([&] { return reply->has_value(); }, 1min) || !std::holds_alternative<Done>(**reply),
         Rule::jobs_settle, "a job was not accepted");
}

std::shared_ptr<std::optional<Reply>> World::offer(const JobSpec& spec, const Script& script) {
  Training& training = trainings_.try_emplace(spec.name, timeline, script).first->second;
  training.on_signal = [this, job = spec.name](const Rank& rank) { referee_.on_signal(job, rank); };
  training.on_step = [this, job = spec.name, &training] { referee_.on_step(job, record(job), training); };
  return ask(SubmitJob{spec});
}

std::shared_ptr<std::optional<Reply>> World::ask(Request request, Principal principal) {
  const Ticket ticket = ++numbers_;
  if (controller_) controller_->notify(controller::Asked{ticket, principal, request, job_of(request)});
  return (questions_[ticket] = {std::move(request), std::move(principal)}).reply;
}

void World::start_controller() {
  if (controller_) return;
  controller::Core::Start start = settings_;
  start.term = ++term_;
  for (const Machine& known : machines_) start.nodes.push_back(known.name);
  for (const auto& [key, stored] : store_) start.records.push_back(stored);
  controller_.emplace(
      timeline, controllers_skew_,
      [this](controller::Action& action) {
        std::visit([this](auto& specific) { this->perform(specific); }, action);
      },
      timeline.now() + controllers_skew_, start);
  referee_.on_controller_start();
  controller_->watch = [this](const controller::Event& event) { referee_.on_controller_event(event); };
}

void World::stall_controller(Duration span) {
  if (!controller_) return;
  controller_->stall(span);
  if (span < link_timeout) return;
  controller_->after(span - 1us, [this] {
    for (const Machine& each : machines_) controller_->notify(controller::NodeDisconnected{each.name});
  });
}

void World::crash_controller_after(int actions, const std::function<void()>& then) {
  if (!controller_) return;
  controller_->crash_after(actions, [this, then] {
    stop_controller();
    then();
  });
}

void World::call_off_crashes() {
  if (controller_) controller_->defuse();
  for (Machine& each : machines_) {
    if (each.agent) each.agent->defuse();
    for (auto& [instance, replica] : each.launchers) replica.host().defuse();
  }
}

void World::store(controller::Persist& persist) {
  controller::StoredRecord& stored = store_[persist.key];
  const auto* job = std::get_if<controller::JobRecord>(&persist.stored.record);
  const auto training = job == nullptr ? trainings_.end() : trainings_.find(job->uuid);
  referee_.on_store(stored, persist, training == trainings_.end() ? nullptr : &training->second);
  stored = std::move(persist.stored);
  if (job == nullptr) return;
  job = &std::get<controller::JobRecord>(stored.record);
  stored_jobs_[job->uuid] = job;
  for (Incident& incident : persist.closed_incidents) {
    std::vector<Incident>& all = histories_[job->uuid].incidents;
    all.resize(std::max<std::size_t>(all.size(), incident.number));
    all[incident.number - 1] = std::move(incident);
  }
}

void World::perform(controller::Persist& persist) {
  if (const auto* job = std::get_if<controller::JobRecord>(&persist.stored.record)) referee_.on_persist(*job);
  // A crash can come before the write, or between it and the news of it.
  controller_->after(timeline.between(100us, 5ms), [this, persist = std::move(persist)]() mutable {
    const bool succeeds = !timeline.chance(weather.store_failure_percent);
    if (succeeds) store(persist);
    controller_->after(timeline.between(100us, 2ms), [this, key = persist.key, succeeds] {
      controller_->notify(controller::Persisted{key, succeeds});
    });
  });
}

void World::perform(controller::Send& send) {
  Machine& target = machine(send.node);
  if (const auto* mode = std::get_if<NodeMode>(&send.message)) {
    transmit(target, [&target, mode = *mode] {
      if (target.agent) target.agent->notify(mode);
    });
  } else if (auto* message = std::get_if<NodeOrder>(&send.message)) {
    referee_.on_order(message->order, record(message->order.job));
    transmit(target, [&target, message = std::move(*message)]() mutable {
      if (target.agent) target.agent->notify(std::move(message));
    });
  }
}

void World::perform(controller::Answer& answer) {
  const Question& question = questions_.at(answer.ticket);
  referee_.on_answer(question.request, question.principal, answer.reply, record(job_of(question.request)));
  *question.reply = std::move(answer.reply);
}

void World::perform(controller::AppendHistory& history) {
  for (JobEvent& event : history.chronicle.events) {
    tell(history.name.name + ' ' + event.reason + ": " + event.message);
    histories_[history.job].events.push_back(std::move(event));
  }
}

void World::perform(controller::KeepRecording& keep) { referee_.on_recording(*keep.recording); }

// The command dies with the controller, before or after it has had its effect.
void World::perform(controller::RunFenceCommand& fence) {
  tell("the fence command runs for " + fence.node);
  referee_.on_fence_command(fence.node, trainings_);
  fence_calls_.push_back({fence.node, timeline.now()});
  controller_->after(timeline.between(10ms, 2s), [this, node = fence.node] {
    const bool fails = timeline.chance(weather.fence_failure_percent);
    if (!fails) cut_power(machine(node).number);
    if (!fails && on_fenced) on_fenced(machine(node).number);
    controller_->after(timeline.between(1ms, 1s), [this, node, fails] {
      controller_->notify(controller::FenceEnded{node, fails ? "exit status 1" : ""});
    });
  });
}

std::vector<Rank> World::ranks(const std::string& job) const {
  std::vector<Rank> ranks;
  for (const Machine& each : machines_) {
    for (const auto& [instance, replica] : each.launchers) {
      if (&replica.training() == &trainings_.at(job))
        std::ranges::copy(replica.ranks(), std::back_inserter(ranks));
    }
  }
  std::ranges::stable_sort(ranks, {}, [](const Rank& rank) { return rank->rank; });
  return ranks;
}

Rank World::rank(const std::string& job, int number) const { return ranks(job).at(number); }

const controller::JobRecord& World::record(const std::string& job) const {
  static const controller::JobRecord blank;
  const auto found = stored_jobs_.find(job);
  return found == stored_jobs_.end() ? blank : *found->second;
}

int World::launchers_alive() const {
  std::size_t count = 0;
  for (const Machine& each : machines_) count += std::max(each.launchers.size(), each.on_disk.size());
  return static_cast<int>(count);
}

std::string World::story() const {
  std::string text;
  for (const auto& [time, line] : story_)
    text += fmt::format("{:8.3f} {}\n", in_seconds(time - began_), line);
  return text;
}

}  // namespace npuward::simulation
