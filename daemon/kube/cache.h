#pragma once

#include "daemon/kube/watch.h"

namespace npuward::kube {

// A collection's objects as records, by Metadata::key(). With RawObject, each is kept as its JSON.
template <class Object>
class Cache {
 public:
  struct Outlets {
    // With null when the object has gone. One that was deleted and made again may show only as a new uid.
    std::function<void(const std::string& key, const Object*)> on_change;
    // After the changes that a list has brought, and so first when the cache has been filled.
    std::function<void()> on_current = [] {};
  };
  Cache(EventLoop& loop, Client& client, std::string path, Outlets outlets)
      : outlets_(std::move(outlets)),
        watch_(loop, client, std::move(path),
               {[this](std::vector<RawObject> all) { replace(std::move(all)); },
                [this](RawObject raw, bool deleted) {
                  deleted ? erase(raw.metadata.key()) : put(std::move(raw));
                }}) {}

  [[nodiscard]] bool is_current() const { return watch_.is_current(); }
  [[nodiscard]] const std::map<std::string, Object>& objects() const { return objects_; }
  [[nodiscard]] const Object* find(const std::string& key) const {
    const auto found = objects_.find(key);
    return found == objects_.end() ? nullptr : &found->second;
  }

 private:
  void replace(std::vector<RawObject>&& all) {
    std::map<std::string, RawObject> listed;
    for (RawObject& raw : all) listed.try_emplace(raw.metadata.key(), std::move(raw));
    std::vector<std::string> gone;
    for (const auto& [key, object] : objects_) {
      if (!listed.contains(key)) gone.push_back(key);
    }
    for (const std::string& key : gone) erase(key);
    for (auto& [key, raw] : listed) put(std::move(raw));
    outlets_.on_current();
  }

  void put(RawObject raw) {
    const std::string key = raw.metadata.key();
    const Object* known = find(key);
    if (known != nullptr && known->metadata.resource_version == raw.metadata.resource_version) return;
    if constexpr (std::is_same_v<Object, RawObject>) {
      objects_[key] = std::move(raw);
    } else {
      auto object = decode<Object>(raw.json);
      if (!object) return log_unreadable(key, object.error());
      objects_[key] = std::move(*object);
    }
    outlets_.on_change(key, find(key));
  }

  void erase(const std::string& key) {
    if (objects_.erase(key) != 0) outlets_.on_change(key, nullptr);
  }

  Outlets outlets_;
  std::map<std::string, Object> objects_;
  Watch watch_;
};

}  // namespace npuward::kube
