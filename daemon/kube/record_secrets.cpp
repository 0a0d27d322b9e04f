#include "daemon/kube/record_secrets.h"

#include <sodium.h>
#include <spdlog/spdlog.h>

#include "daemon/kube/calls.h"
#include "daemon/kube/watch.h"

namespace npuward::kube {
namespace {

constexpr const char* records_label = "npuward.io/records";

std::string digest_of(const std::string& text) {
  std::array<unsigned char, 16> digest{};
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(text.data()),
                     text.size(), nullptr, 0);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string secrets_path(const KubeSettings& settings) {
  return "/api/v1/namespaces/" + settings.name_space + "/secrets";
}

std::string content_of(const DataObject& secret) { return digest_of(secret_value(secret, "record")); }

}  // namespace

// Keys hold characters that a name cannot.
Metadata RecordSecrets::metadata_of(const std::string& key) const {
  return {.name = fmt::format("{}-{}-{}", settings_.name, key.substr(0, key.find('/')), digest_of(key)),
          .namespace_ = settings_.name_space,
          .labels = {{records_label, settings_.name}}};
}

void RecordSecrets::load(std::function<void(Result<std::map<std::string, Stored>>)> done) {
  const std::string selector = percent_encoded(fmt::format("{}={}", records_label, settings_.name));
  listing_ = list(client_, secrets_path(settings_) + "?labelSelector=" + selector,
                  [this, done = std::move(done)](const Response& last, const Page& all) {
                    if (!last.ok()) return done(fail(last.problem));
                    std::map<std::string, Stored> records;
                    for (const RawObject& item : all.items) {
                      const auto secret = decode<DataObject>(item.json);
                      if (!secret) return done(fail(secret.error()));
                      const std::string key = secret_value(*secret, "key");
                      slots_[key] = {item.metadata.resource_version, content_of(*secret)};
                      records[key] = {std::atoll(secret_value(*secret, "version").c_str()),
                                      secret_value(*secret, "record")};
                    }
                    done(std::move(records));
                  });
}

void RecordSecrets::write(const std::string& key, Stored stored, Done done) {
  Metadata metadata = metadata_of(key);
  metadata.resource_version = slots_[key].resource_version;
  const Strings values{{"key", key},
                       {"term", std::to_string(term_)},
                       {"version", std::to_string(stored.version)},
                       {"record", std::move(stored.text)}};
  slots_[key].call = client_.send(
      secret_call(metadata, values), [this, key, done = std::move(done)](const Response& response) {
        if (response.conflict() || response.not_found()) return settle_conflict(key, done);
        const Result<AnyObject> written =
            response.ok() ? decode<AnyObject>(response.body) : fail(response.problem);
        if (!written) return done(fail("cannot store the record " + key + ": " + written.error()));
        slots_[key].resource_version = written->metadata.resource_version;
        done(Swap::done);
      });
}

// A write of our own whose answer was lost, or a label that someone has added, is no rival. The caller tries
// again.
void RecordSecrets::settle_conflict(const std::string& key, const Done& done) {
  const Call read{.path = secrets_path(settings_) + '/' + metadata_of(key).name};
  slots_[key].call = client_.send(read, [this, key, done](const Response& response) {
    Slot& slot = slots_[key];
    const auto secret = decode<DataObject>(response.body);
    if (response.ok() && secret) {
      if (secret_value(*secret, "term") != std::to_string(term_) && content_of(*secret) != slot.loaded)
        return done(Swap::conflict);
      slot.resource_version = secret->metadata.resource_version;
    }
    if (response.not_found()) slot.resource_version.clear();
    done(fail("the Secret of the record " + key + " was not as expected"));
  });
}

// One that is left behind is loaded, and found to be old, by the next leader.
void RecordSecrets::erase(const std::string& key) {
  slots_.erase(key);
  client_.send_detached({Verb::remove, secrets_path(settings_) + '/' + metadata_of(key).name},
                        [key](const Response& response) {
                          if (!response.ok() && !response.not_found())
                            spdlog::warn("cannot delete the record {}: {}", key, response.problem);
                        });
}

}  // namespace npuward::kube
