#include "recovery/controller/controller_core.h"

#include <algorithm>
#include <limits>

#include "recovery/controller/lifecycle.h"
#include "recovery/controller/orders.h"
#include "recovery/controller/placement.h"
#include "recovery/controller/speakers.h"
#include "recovery/controller/unknown_jobs.h"
#include "recovery/overloaded.h"

namespace npuward::controller {
namespace {

constexpr Duration round_interval = 250ms;
constexpr Duration own_stall = 2s;
constexpr Duration resend_after = 500ms;
constexpr Duration persist_retry_delay = 1s;
// Beyond any that a record holds, so that no launcher takes these orders for stale.
constexpr int release_revision = std::numeric_limits<int>::max() - 1;
constexpr int forget_revision = release_revision + 1;

}  // namespace

Core::Core(Time now, const Start& start)
    : now_(now),
      next_round_(now),
      serves_one_run_(start.serves_one_run),
      in_kubernetes_(start.in_kubernetes),
      history_(start.history),
      stamp_{.life = start.term},
      fleet_(start.node_timeout, start.breaker, start.observe, start.can_fence),
      keyring_(start.principals) {
  for (const std::string& name : start.nodes) fleet_.enlist(now, name);
  const auto load_job = [&](const JobRecord& job) {
    (jobs_[job.uuid] = {.record = job}).set_stored(job);
    std::string& newest = newest_by_name_[{job.spec.project, job.spec.name}];
    if (newest.empty() || jobs_[newest].record.ended.value_or(Time::max()) < job.ended.value_or(Time::max()))
      newest = job.uuid;
    if (!job.ended || !job.instances.empty()) {
      live_jobs_.insert(job.uuid);
    } else {
      ended_jobs_.emplace(*job.ended, job.uuid);
    }
    fleet_.projects.account(job);
    for (const InstanceRecord& instance : job.instances)
      fleet_.enlist(now, instance.node).claims[instance.id] = {job.uuid, instance.chips,
                                                               job.spec.topology.tor_affinity};
    return &journal_of(job);
  };
  const auto load_node = [&](const NodeRecord& node) {
    return &journal_of(fleet_.enlist(now, node.name).record = node);
  };
  const auto load_breaker = [&](const BreakerRecord& breaker) {
    return &journal_of(fleet_.breaker.record = breaker);
  };
  const auto load_project = [&](const ProjectRecord& project) {
    return &journal_of(fleet_.projects.edit(project.name) = project);
  };
  const auto load_key = [&](const KeyRecord& key) { return &journal_of(keyring_.load(key)); };
  for (const auto& [version, record] : start.records)
    *std::visit(Overloaded{load_job, load_node, load_breaker, load_project, load_key},
                record) = {.version = version};
  unsaved_.clear();
  due_jobs_ = live_jobs_;
}

void Core::JobEntry::set_stored(JobRecord job) {
  stored = std::move(job);
  stored_by_node.clear();
  for (std::size_t position = 0; position < stored->instances.size(); ++position)
    stored_by_node.emplace(stored->instances[position].node, position);
}

void Core::notice_own_stall(Time now) {
  if (now - now_ > own_stall) fleet_.forgive_silence(now);
  now_ = now;
}

void Core::handle(Time now, Event event) {
  notice_own_stall(now);
  std::visit([this](auto& specific) { on(specific); }, event);
}

void Core::on(NodeReported& reported) {
  if (keyring_.is_shut_out(reported.node)) return;
  Node& node = fleet_.enlist(now_, reported.node);
  if (reported.report.stamp.life != node.report.stamp.life) sent_.erase(reported.node);
  fleet_.accept(now_, node, std::move(reported.report));
  nodes_to_order_.insert(reported.node);
}

void Core::on(NodeDisconnected& disconnected) {
  if (Node* node = fleet_.find(disconnected.node))
    fleet_.lose_contact(*node, "its agent's connection closed");
}

void Core::on(Asked& asked) {
  auto served = check_speaker(asked.principal, asked.request).and_then([&] {
    return std::visit([&](const auto& request) { return serve(asked, request); }, asked.request);
  });
  if (!served) {
    actions_.emplace_back(Answer{asked.ticket, Refused{served.error()}});
  } else if (*served) {
    actions_.emplace_back(Answer{asked.ticket, std::move(**served)});
  }
}

void Core::on(Persisted& persisted) {
  Journal& journal = journals_.at(persisted.key);
  auto record = std::exchange(journal.in_flight, std::nullopt);
  if (!persisted.succeeded || !record) {
    change(persisted.key).retry_at = now_ + persist_retry_delay;
    return;
  }
  ++journal.version;
  if (auto* job = std::get_if<JobRecord>(&*record)) {
    JobEntry& entry = jobs_.at(job->uuid);
    for (const JobRecord* version : {job, entry.stored ? &*entry.stored : job}) {
      for (const InstanceRecord& instance : version->instances) nodes_to_order_.insert(instance.node);
    }
    entry.set_stored(std::move(*job));
  }
  if (auto* key = std::get_if<KeyRecord>(&*record)) actions_.emplace_back(KeyChanged{std::move(*key)});
  for (Action& action : std::exchange(journal.held_for_flight, {})) {
    const auto* answer = std::get_if<Answer>(&action);
    const auto awaited = answer == nullptr ? records_awaited_.end() : records_awaited_.find(answer->ticket);
    if (awaited != records_awaited_.end()) {
      if (--awaited->second > 0) continue;
      records_awaited_.erase(awaited);
    }
    actions_.push_back(std::move(action));
  }
}

Core::Journal& Core::change(const std::string& key) {
  unsaved_.insert(key);
  return journals_[key];
}

void Core::look_at(JobEntry& entry, const std::function<void(Job&)>& act) {
  JobRecord& record = entry.record;
  const JobRecord before = record;
  Chronicle chronicle;
  Job job(now_, record, fleet_, chronicle);
  job.held_back_by = job_ahead_of(record);
  std::optional<JobRecord> as_asked;
  if (act) {
    act(job);
    as_asked = record;
  }
  const BreakerRecord breaker = fleet_.breaker.record;
  if (record.unconfirmed) try_to_confirm(job);
  if (!record.unconfirmed) advance(job, entry.slow);
  record_inputs(entry, job, {as_asked ? *as_asked : before, breaker, as_asked.has_value()});
  const bool waits_for_nodes =
      job.lacks_nodes && (record.phase == Phase::placing || record.phase == Phase::regrouping);
  if (waits_for_nodes && could_ever_fit(fleet_, record)) {
    first_in_line_.insert(record.uuid);
  } else if (first_in_line_.erase(record.uuid) > 0 || record.instances.size() < before.instances.size()) {
    reconsider_waiting_jobs();
  }
  wakes_[record.uuid] = job.wake();
  if (job.wake() == Time::max()) wakes_.erase(record.uuid);
  if (record.ended && record.instances.empty()) {
    record.secrets.clear();
    live_jobs_.erase(record.uuid);
    ended_jobs_.emplace(*record.ended, record.uuid);
  }
  if (record == before && chronicle.events.empty()) return;

  // What is learnt about an incident after it has closed goes into the history too.
  if (record.incident && record.incident != before.incident &&
      record.incident->outcome != IncidentOutcome::open) {
    chronicle.incidents.push_back(*record.incident);
  }
  Journal& journal = journal_of(record);
  if (!chronicle.events.empty() || !chronicle.incidents.empty()) {
    journal.held.emplace_back(
        AppendHistory{record.uuid, {record.spec.project, record.spec.name}, std::move(chronicle)});
  }
}

void Core::record_inputs(JobEntry& entry, const Job& job, const Recorder::Inputs& before) {
  const std::optional<Incident>& incident = job.record.incident;
  if (serves_one_run_ || !incident) return;
  const auto keep = [&](Recorder& recorder) {
    journal_of(job.record)
        .held.emplace_back(KeepRecording{job.record.uuid, std::make_shared<Recording>(recorder.recording())});
  };
  const bool is_new = !before.job.incident || before.job.incident->number != incident->number;
  if (entry.recorder && is_new) {
    entry.recorder->add(job, before);
    keep(*entry.recorder);
    entry.recorder.reset();
  }
  const bool is_open = incident->outcome == IncidentOutcome::open;
  if (!entry.recorder && !is_new && !is_open) return;
  Recorder& recorder = entry.recorder ? *entry.recorder : entry.recorder.emplace();
  recorder.add(job, before);
  if (is_open) return;
  keep(recorder);
  entry.recorder.reset();
}

std::vector<Action> Core::decide(Time now) {
  notice_own_stall(now);
  if (now >= next_round_) {
    next_round_ = now + round_interval;
    fleet_.expire(now);
    forget_old_jobs();
  }
  notice_node_changes();
  advance_jobs();
  for (const std::string& name : fleet_.take_edited()) journal_of(fleet_.enlist(now, name).record);
  const BreakerRecord& breaker = fleet_.breaker.record;
  if (fleet_.breaker.take_edited()) journal_of(breaker);
  if (std::exchange(announced_breaker_, breaker.state) != breaker.state)
    actions_.emplace_back(BreakerChanged{breaker});
  persist_changes();
  for (const std::string& name : fleet_.take_to_fence())
    actions_.emplace_back(RunFenceCommand{name, fleet_.enlist(now, name).report.address});
  for (const std::string& name : std::exchange(nodes_to_order_, {})) send_orders(fleet_.enlist(now, name));
  for (const std::string& name : keyring_.removed_nodes()) {
    const Node* node = fleet_.find(name);
    if (node != nullptr && node->claims.empty() && !unsaved_.contains("node/" + name)) fleet_.forget(name);
  }
  return std::exchange(actions_, {});
}

Time Core::next_deadline() const {
  Time deadline = next_round_;
  for (const auto& [job, wake] : wakes_) deadline = std::min(deadline, wake);
  return deadline;
}

void Core::notice_node_changes() {
  const std::set<std::string> changed = fleet_.take_changed();
  for (const std::string& name : changed) {
    const Node& node = fleet_.enlist(now_, name);
    due_jobs_.merge(node.jobs());
    const std::pair verdict(node.health.state, node.health.reason);
    if (std::exchange(announced_[name], verdict) != verdict)
      actions_.emplace_back(NodeChanged{name, node.health, now_});
  }
  if (!changed.empty()) reconsider_waiting_jobs();
}

std::string Core::job_ahead_of(const JobRecord& job) const {
  if (job.generation.number > 0 || !job.instances.empty()) return {};
  for (const std::string& uuid : first_in_line_) {
    const JobRecord& other = jobs_.at(uuid).record;
    const bool outranks =
        other.spec.batch.queue == job.spec.batch.queue && other.spec.batch.priority > job.spec.batch.priority;
    if (other.generation.number > 0 || outranks) return other.spec.name;
  }
  return {};
}

// There may be room now for a job that waits, or that could use a spare.
void Core::reconsider_waiting_jobs() {
  for (const std::string& uuid : live_jobs_) {
    const JobRecord& job = jobs_.at(uuid).record;
    const bool wants_spare =
        std::ranges::find(job.noted, "no spare") != job.noted.end() || job.spec.policy.standby_replicas > 0;
    if (job.phase == Phase::placing || job.phase == Phase::regrouping || wants_spare) due_jobs_.insert(uuid);
  }
}

void Core::advance_jobs() {
  for (const auto& [uuid, wake] : wakes_) {
    if (now_ >= wake) due_jobs_.insert(uuid);
  }
  // One job's turn can make way for another's.
  for (int passes = 0; passes < 4 && !due_jobs_.empty(); ++passes) {
    std::vector<JobEntry*> due;
    for (const std::string& uuid : std::exchange(due_jobs_, {})) due.push_back(&jobs_.at(uuid));
    std::ranges::stable_sort(due, {}, [](const JobEntry* entry) {
      const JobRecord& job = entry->record;
      return std::tuple(job.generation.number == 0, -std::int64_t{job.spec.batch.priority}, job.submitted);
    });
    for (JobEntry* entry : due) look_at(*entry);
  }
}

Record Core::working_copy(const std::string& key) {
  const std::string name = key.substr(key.find('/') + 1);
  if (key.starts_with("job/")) return jobs_.at(name).record;
  if (key.starts_with("node/")) return fleet_.enlist(now_, name).record;
  if (key.starts_with("project/")) return fleet_.projects.find(name);
  if (key.starts_with("key/")) return keyring_.record(name);
  return fleet_.breaker.record;
}

void Core::persist_changes() {
  std::erase_if(unsaved_, [this](const std::string& key) {
    Journal& journal = journals_.at(key);
    if (journal.in_flight || now_ < journal.retry_at) return false;
    journal.in_flight = working_copy(key);
    std::ranges::move(std::exchange(journal.held, {}), std::back_inserter(journal.held_for_flight));
    Persist persist{key, {journal.version + 1, *journal.in_flight}};
    for (const Action& held : journal.held_for_flight) {
      if (const auto* history = std::get_if<AppendHistory>(&held))
        std::ranges::copy(history->chronicle.incidents, std::back_inserter(persist.closed_incidents));
    }
    actions_.emplace_back(std::move(persist));
    return true;
  });
}

void Core::send_orders(const Node& node) {
  if (node.contact != Contact::heard) return;
  const bool hands_off = fleet_.is_observed(node) || fleet_.breaker.is_open();
  if (node.report.hands_off != hands_off)
    actions_.emplace_back(Send{node.record.name, NodeMode{hands_off, fleet_.is_observed(node)}});
  std::set<std::string> job_ids = node.jobs();
  for (const InstanceStatus& status : node.report.instances) job_ids.insert(status.job);
  // What runs for a job that no stored record speaks for is not ours to end.
  const auto is_ours = [this](const std::string& uuid) {
    const auto entry = jobs_.find(uuid);
    return entry != jobs_.end() && entry->second.stored && !entry->second.stored->unconfirmed;
  };
  std::set<std::string> recorded;
  for (const std::string& uuid : job_ids) {
    if (!is_ours(uuid)) continue;
    const auto entry = jobs_.find(uuid);
    for (auto [here, end] = entry->second.stored_by_node.equal_range(node.record.name); here != end; ++here) {
      const InstanceRecord& instance = entry->second.stored->instances[here->second];
      recorded.insert(instance.id);
      const InstanceStatus* status = node.status_of(instance.id);
      if (status != nullptr &&
          (status->revision == instance.revision || status->phase == InstancePhase::gone))
        continue;
      send_order(node, order_for(*entry->second.stored, instance));
    }
  }
  for (const InstanceStatus& status : node.report.instances) {
    const bool is_gone = status.phase == InstancePhase::gone;
    const bool stays = is_gone ? node.claims.contains(status.instance) && !is_ours(status.job)
                               : !is_ours(status.job) || status.revision == release_revision;
    if (recorded.contains(status.instance) || stays) continue;
    recorded.insert(status.instance);
    send_order(node, {.instance = status.instance,
                      .job = status.job,
                      .revision = is_gone ? forget_revision : release_revision,
                      .directive = {.goal = is_gone ? Goal::forget : Goal::release}});
  }
  std::erase_if(sent_[node.record.name], [&](const auto& entry) { return !recorded.contains(entry.first); });
}

void Core::send_order(const Node& node, const InstanceOrder& order) {
  Sent& sent = sent_[node.record.name][order.instance];
  if (sent.revision == order.revision && now_ - sent.at < resend_after) return;
  sent = {order.revision, now_};
  ++stamp_.sequence;
  actions_.emplace_back(Send{node.record.name, NodeOrder{stamp_, node.report.stamp.life, order}});
}

}  // namespace npuward::controller
