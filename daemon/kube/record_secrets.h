#pragma once

#include <map>

#include "daemon/kube/client.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

// One leader's records, each in a Secret, since jobs' records hold secrets. For each key, make one call at a
// time.
class RecordSecrets {
 public:
  struct Stored {
    std::int64_t version = 0;
    std::string text;
  };
  enum class Swap { done, conflict };
  using Done = std::function<void(Result<Swap>)>;

  RecordSecrets(Client& client, const KubeSettings& settings, std::int64_t term)
      : client_(client), settings_(settings), term_(term) {}

  void load(std::function<void(Result<std::map<std::string, Stored>>)> done);
  // It replaces only what was loaded, or what this has written since.
  void write(const std::string& key, Stored stored, Done done);
  void erase(const std::string& key);

 private:
  struct Slot {
    std::string resource_version;  // Empty: there is no Secret.
    std::string loaded;            // A digest of the record as it was loaded.
    Subscription call;
  };
  [[nodiscard]] Metadata metadata_of(const std::string& key) const;
  void settle_conflict(const std::string& key, const Done& done);

  Client& client_;
  const KubeSettings& settings_;
  std::int64_t term_;
  std::map<std::string, Slot> slots_;
  Subscription listing_;
};

}  // namespace npuward::kube
