#include "daemon/kube/owned_jobs.h"

#include <spdlog/spdlog.h>

#include "recovery/kube/guest_policy.h"
#include "recovery/kube/owned_pods.h"
#include "recovery/kube/owned_status.h"

namespace npuward::kube {
namespace {

using controller::JobRecord;

// Pods change together, and each look at a job costs as much as it has replicas.
constexpr Duration gathering_delay = 5ms;
constexpr Duration retry_delay = 2s;
constexpr std::size_t calls_for_one_job = 32;

}  // namespace

OwnedJobs::OwnedJobs(EventLoop& loop, Client& client, OwnedJobSettings settings,
                     const std::vector<controller::StoredRecord>& records,
                     std::function<void(controller::Event)> tell)
    : loop_(loop),
      client_(client),
      settings_(std::move(settings)),
      tell_(std::move(tell)),
      jobs_(loop, client, "/apis/mindxdl.gitee.com/v1/ascendjobs",
            {[this](const std::string& key, const RawObject* job) { on_job(key, job); }}),
      pods_(loop, client, "/api/v1/pods?labelSelector=" + percent_encoded(instance_label),
            {[this](const std::string& key, const Pod* pod) { on_pod(key, pod); }}) {
  for (const controller::StoredRecord& stored : records) {
    if (const auto* job = std::get_if<JobRecord>(&stored.record)) on_stored(*job);
  }
}

void OwnedJobs::on_stored(const JobRecord& record) {
  if (!record.runs_in_pods) return;
  known_[record.uuid].record = record;
  look_soon(record.uuid, 0s);
}

void OwnedJobs::on_forgotten(const std::string& uid) {
  if (const auto known = known_.find(uid); known != known_.end()) known->second.record.reset();
  look_soon(uid, 0s);
}

const Metadata* OwnedJobs::find(const std::string& uid) const {
  const auto known = known_.find(uid);
  const RawObject* job = known == known_.end() ? nullptr : jobs_.find(known->second.key);
  return job == nullptr ? nullptr : &job->metadata;
}

void OwnedJobs::on_job(const std::string& key, const RawObject* job) {
  if (const auto earlier = job_uids_.extract(key)) {
    known_[earlier.mapped()].key.clear();
    look_soon(earlier.mapped(), 0s);
  }
  if (job == nullptr) return;
  known_[job_uids_[key] = job->metadata.uid].key = key;
  look_soon(job->metadata.uid, 0s);
}

void OwnedJobs::on_pod(const std::string& key, const Pod* pod) {
  if (const auto earlier = pod_owners_.extract(key)) {
    known_[earlier.mapped()].pods.erase(key);
    look_soon(earlier.mapped(), gathering_delay);
  }
  if (pod == nullptr) return;
  const Strings& labels = pod->metadata.labels;
  if (!labels.contains(job_uid_label) || !labels.contains(instance_label)) return;
  Known& known = known_[pod_owners_[key] = labels.at(job_uid_label)];
  known.pods.insert(key);
  known.created.erase(labels.at(instance_label));
  look_soon(labels.at(job_uid_label), gathering_delay);
}

void OwnedJobs::look_soon(const std::string& uid, Duration delay) {
  const Time when = loop_.now() + delay;
  Time& due = due_.try_emplace(uid, when).first->second;
  due = std::min(due, when);
  if (when >= timer_at_) return;
  timer_at_ = when;
  timer_ = loop_.at(when, [this] { look_at_due(); });
}

void OwnedJobs::look_at_due() {
  timer_at_ = Time::max();
  // An absence in a cache that is behind would pass for a deletion.
  const bool is_current = jobs_.is_current() && pods_.is_current();
  for (const auto& [uid, when] : std::exchange(due_, {})) {
    const auto known = known_.find(uid);
    if (known == known_.end()) continue;
    if (!is_current || when > loop_.now()) {
      look_soon(uid, is_current ? when - loop_.now() : Duration(100ms));
      continue;
    }
    try {
      look_at(uid, known->second);
    } catch (const std::exception& error) {
      spdlog::warn("AscendJob {}: {}", known->second.key, error.what());
    }
    if (known->second.key.empty() && !known->second.record && known->second.pods.empty()) known_.erase(known);
  }
}

void OwnedJobs::look_at(const std::string& uid, Known& known) {
  const RawObject* job = jobs_.find(known.key);
  const bool is_deleted = job == nullptr || !job->metadata.deletion_timestamp.empty();
  if (!known.record) {
    if (!is_deleted) take_up(*job, known);
    return;
  }
  const JobRecord& record = *known.record;
  std::vector<const Pod*> pods;
  for (const std::string& key : known.pods) {
    // Anyone can copy the labels onto a pod in a namespace of their own.
    if (const Pod* pod = pods_.find(key); pod->metadata.namespace_ == record.spec.project)
      pods.push_back(pod);
  }
  for (Call& removal : delete_spent_pods(record, pods)) {
    const std::string purpose = "delete " + removal.path;
    call(uid, purpose, std::move(removal));
  }
  if (is_deleted) {
    if (!record.verdict) tell_(controller::JobDeleted{uid});
    return;
  }
  keep_status(uid, known, write_status(job->metadata, record));
  provide_pods(*job, known, record, pods);
}

void OwnedJobs::take_up(const RawObject& job, Known& known) {
  if (!is_new_job(job.json)) return;
  auto spec = read_owned_job(job.json, job.metadata);
  if (!spec) return keep_status(job.metadata.uid, known, write_refusal(job.metadata, spec.error()));
  tell_(controller::JobApplied{job.metadata.uid, std::move(*spec)});
}

void OwnedJobs::provide_pods(const RawObject& job, Known& known, const JobRecord& record,
                             const std::vector<const Pod*>& pods) {
  if (record.pod_requests.empty()) return known.created.clear();
  if (!known.has_pod_group) {
    auto group = create_pod_group(job.json, record, settings_);
    known.has_pod_group = !group;
    if (group)
      call(record.uuid, "group", std::move(*group), [](Known& owner) { owner.has_pod_group = true; });
  }
  std::map<std::string_view, const Pod*> by_instance;
  for (const Pod* pod : pods) by_instance[pod->metadata.labels.at(instance_label)] = pod;
  controller::PodsChanged changed{record.uuid};
  for (const controller::PodRequest& request : record.pod_requests) {
    controller::PodPlace place;
    if (const auto pod = by_instance.find(request.instance); pod != by_instance.end()) {
      place = place_of(*pod->second);
    } else if (const auto refusal = known.refusals.find(known.has_pod_group ? request.instance : "group");
               refusal != known.refusals.end()) {
      place = {.phase = controller::PodPhase::unschedulable, .detail = refusal->second};
    }
    const bool is_missing = place.uid.empty() && !known.created.contains(request.instance) &&
                            !known.under_way.contains(request.instance);
    if (is_missing && known.has_pod_group && known.under_way.size() < calls_for_one_job) {
      call(record.uuid, request.instance, create_pod(job.json, record, request, settings_),
           [this, instance = request.instance](Known& owner) {
             const bool is_shown = std::ranges::any_of(owner.pods, [&](const std::string& key) {
               return pods_.find(key)->metadata.labels.at(instance_label) == instance;
             });
             if (!is_shown) owner.created.insert(instance);
           });
    }
    if (place != request.place) changed.places[request.instance] = std::move(place);
  }
  if (!changed.places.empty()) tell_(std::move(changed));
}

void OwnedJobs::keep_status(const std::string& uid, Known& known, Call status) {
  if (status.body == known.written_status) return;
  auto note = [body = status.body](Known& owner) { owner.written_status = body; };
  call(uid, "status", std::move(status), std::move(note));
}

void OwnedJobs::call(const std::string& uid, const std::string& purpose, Call call,
                     std::function<void(Known&)> on_success) {
  Known& known = known_.at(uid);
  if (known.under_way.contains(purpose) || known.under_way.size() >= calls_for_one_job) return;
  if (known.refusals.contains(purpose) && loop_.now() < known.not_before)
    return look_soon(uid, known.not_before - loop_.now());
  const Verb verb = call.verb;
  known.under_way[purpose] = client_.send(
      std::move(call),
      [this, uid, purpose, verb, on_success = std::move(on_success)](const Response& response) {
        Known& owner = known_.at(uid);
        const auto finished = owner.under_way.extract(purpose);
        // An earlier try, or the other controller, has done it already.
        const bool is_done = response.ok() || (verb != Verb::merge_patch && response.conflict()) ||
                             (verb == Verb::remove && response.not_found());
        if (is_done) {
          owner.refusals.erase(purpose);
          if (on_success) on_success(owner);
        } else {
          if (std::exchange(owner.refusals[purpose], response.problem) != response.problem)
            spdlog::warn("AscendJob {}: {}", owner.key, response.problem);
          owner.not_before = loop_.now() + retry_delay;
        }
        // A deletion shows in the cache, which prompts the next look.
        look_soon(uid, is_done && verb == Verb::remove ? retry_delay : gathering_delay);
      });
}

}  // namespace npuward::kube
