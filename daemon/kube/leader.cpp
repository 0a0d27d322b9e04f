#include "daemon/kube/leader.h"

#include <spdlog/spdlog.h>

#include "daemon/kube/calls.h"
#include "daemon/wire/codec.h"

namespace npuward::kube {
namespace {

constexpr Duration round_interval = 200ms;
constexpr Duration fencing_interval = 5s;
constexpr std::string_view eviction_prefix = "eviction/";

}  // namespace

Leader::Leader(EventLoop& loop, const Candidate& candidate, bool observe, Outlets outlets)
    : loop_(loop),
      candidate_(candidate),
      is_set_to_observe_(observe),
      outlets_(std::move(outlets)),
      records_(*candidate.clients().records, candidate.settings(), candidate.term()),
      marker_(loop, *candidate.clients().objects,
              [&candidate](const Reference& about, const JobEvent& event) {
                candidate.post_event(about, event);
              }) {
  load();
}

void Leader::load() {
  records_.load([this](const Result<std::map<std::string, RecordSecrets::Stored>>& all) {
    if (!all) {
      spdlog::warn("cannot load the records yet: {}", all.error());
      timer_ = loop_.after(2s, [this] { load(); });
      return;
    }
    sort_records(*all).map(outlets_.on_loaded).or_else(outlets_.on_fatal);
  });
}

Result<std::vector<controller::StoredRecord>> Leader::sort_records(
    const std::map<std::string, RecordSecrets::Stored>& all) {
  std::vector<controller::StoredRecord> records;
  for (const auto& entry : all) {
    const std::string& key = entry.first;
    const auto keep_eviction = [&](Eviction&& eviction) {
      loaded_evictions_[key.substr(eviction_prefix.size())] = std::move(eviction);
    };
    const auto keep_record = [&](controller::Record&& record) {
      records.push_back({entry.second.version, std::move(record)});
    };
    const Result<> read = key.starts_with(eviction_prefix)
                              ? decode_text<Eviction>(entry.second.text).map(keep_eviction)
                              : decode_text<controller::Record>(entry.second.text).map(keep_record);
    if (!read)
      return fail(fmt::format("cannot read the record {}: {}. It is left as it was, and running jobs go on.",
                              key, read.error()));
  }
  if (const auto& settings = candidate_.settings().owned_jobs) {
    owned_.emplace(loop_, *candidate_.clients().objects, *settings, records, [this](controller::Event event) {
      if (service_ != nullptr && candidate_.leads()) service_->notify(std::move(event));
    });
  }
  return records;
}

bool Leader::observes() const {
  return is_set_to_observe_ ||
         (candidate_.settings().yields_to_mind_cluster && candidate_.sees_mind_cluster());
}

// After a stall, other callbacks can run before the one that notices that the Lease has expired.
ControllerService::Outlets Leader::adapt(ControllerService::Outlets outlets) {
  outlets.to_node = [this, send = outlets.to_node](const std::string& node, ToAgent message) {
    if (candidate_.leads()) send(node, std::move(message));
  };
  outlets.keep_record = [this](const controller::Persist& persist, const auto& done) {
    if (!candidate_.leads()) return;
    // So that a faulty node's taint is ahead of the pod that this record may ask for.
    if (owned_ && service_ != nullptr) decide_after({});
    records_.write(persist.key, {persist.stored.version, encode_text(persist.stored.record)},
                   [this, done, record = persist.stored.record](const Result<RecordSecrets::Swap>& swap) {
                     const auto* job = std::get_if<controller::JobRecord>(&record);
                     if (owned_ && job != nullptr && swap == RecordSecrets::Swap::done)
                       owned_->on_stored(*job);
                     done(swap.map([](auto outcome) {
                       return outcome == RecordSecrets::Swap::done ? Store::Swap::done
                                                                   : Store::Swap::conflict;
                     }));
                   });
  };
  outlets.forget_record = [this](const std::string& key) {
    if (candidate_.leads()) records_.erase(key);
    if (owned_) owned_->on_forgotten(key.substr(key.find('/') + 1));
  };
  outlets.on_history = [this, log = outlets.on_history](const controller::AppendHistory& history) {
    log(history);
    if (!owned_ || owned_->find(history.job) == nullptr) return;
    for (const JobEvent& event : history.chronicle.events)
      candidate_.post_event(
          {"mindxdl.gitee.com/v1", "AscendJob", history.name.project, history.name.name, history.job}, event);
  };
  outlets.on_pod_stopping = [this](const std::string& node, const PodStopping& status) {
    guests_->pod_reported(node, status);
  };
  return service_outlets_ = std::move(outlets);
}

void Leader::serve(ControllerService& service) {
  service_ = &service;
  guests_.emplace(service.fleet(), candidate_.cluster(), candidate_.settings().grace_over_time,
                  std::exchange(loaded_evictions_, {}));
  if (observes() && !is_set_to_observe_)
    spdlog::warn("MindCluster is running and restarts jobs, so npuward only observes");
  decide_after({});
}

void Leader::decide_after(Duration delay) {
  timer_ = loop_.after(delay, [this] { decide(); });
}

void Leader::decide() {
  decide_after(round_interval);
  if (!candidate_.leads() || !candidate_.is_current()) return;
  follow_mind_cluster();
  for (GuestAction& action : guests_->decide(loop_.now()))
    std::visit([this](auto& specific) { this->perform(specific); }, action);
  marker_.reconcile(service_->fleet(), candidate_.cluster());
  fence_dead_nodes();
}

void Leader::follow_mind_cluster() {
  if (service_->fleet().observes_all() == observes()) return;
  spdlog::warn(observes() ? "MindCluster has started, so npuward only observes"
                          : "MindCluster has gone, so npuward acts on faults");
  service_->fleet().set_observing(observes());
}

void Leader::fence_dead_nodes() {
  if (loop_.now() < next_fencing_) return;
  next_fencing_ = loop_.now() + fencing_interval;
  const auto& objects = candidate_.cluster().nodes();
  for (const auto& [name, node] : service_->fleet().nodes()) {
    const std::string reason = fence_reason(node, objects.contains(name) ? &objects.at(name) : nullptr);
    if (!reason.empty())
      service_->ask({"(Kubernetes)", Access::cluster_operator}, FenceNode{name, reason}, [](const Reply&) {});
  }
}

void Leader::call(Call call, std::function<void(const Response&)> done) {
  const auto place = calls_.emplace(calls_.end());
  *place = candidate_.clients().objects->send(
      std::move(call), [this, place, done = std::move(done)](const Response& response) {
        calls_.erase(place);
        done(response);
      });
}

void Leader::perform(KeepEviction& keep) {
  const std::string key = std::string(eviction_prefix) + keep.guest;
  if (!keep.eviction) return records_.erase(key);
  records_.write(key, {.text = encode_text(*keep.eviction)},
                 [this, key, guest = keep.guest](const Result<RecordSecrets::Swap>& swap) {
                   if (swap == RecordSecrets::Swap::conflict)
                     return outlets_.on_fatal("another controller has changed the record " + key);
                   if (!swap)
                     spdlog::error("{}; nothing that follows from it is done until it is stored",
                                   swap.error());
                   guests_->kept(loop_.now(), guest, swap.has_value());
                   decide_after({});
                 });
}

void Leader::perform(ReadOwner& read) {
  call({.path = read.path}, [this, read](const Response& response) {
    const Result<AnyObject> owner = response.ok() ? decode<AnyObject>(response.body) : fail(response.problem);
    if (!owner) spdlog::warn("cannot read {}: {}", read.path, owner.error());
    guests_->owner_read(loop_.now(), read.uid, owner ? std::optional(owner->metadata) : std::nullopt,
                        owner || response.not_found());
  });
}

void Leader::perform(OrderStop& stop) const {
  service_outlets_.to_node(stop.node, NodeQuery{.request = std::move(stop.order)});
}

void Leader::perform(EvictPod& evict) {
  call(eviction_call(evict),
       [this, evict](const Response& response) { guests_->eviction_answered(loop_.now(), evict, response); });
}

void Leader::perform(Announce& announce) {
  candidate_.post_event(announce.about, announce.event);
  // Under one uuid, the events of all guests share one limit.
  controller::AppendHistory history{
      "guest", {announce.about.namespace_, announce.about.name}, {.events = {announce.event}}};
  service_outlets_.on_history(history);
  service_->append(std::move(history), "");
}

}  // namespace npuward::kube
