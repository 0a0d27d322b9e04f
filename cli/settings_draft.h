#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "config/settings.h"

namespace npuward {

// A settings file with keys added at its end, so that its comments and its own keys stay. It may be absent,
// or hold only comments. Nothing changes before commit(). Whatever goes wrong ends the command.
class SettingsDraft {
 public:
  explicit SettingsDraft(const std::filesystem::path& file);
  SettingsDraft(const SettingsDraft&) = delete;
  ~SettingsDraft();

  [[nodiscard]] bool had(const std::string& key) const;
  // Unless the file has the key. `value` is YAML, from just after the colon.
  void add(const std::string& key, const std::string& value);
  void add_text(const std::string& key, const std::string& text);
  // `controller`, and `keyFile` beside the file.
  void add_link(const std::string& endpoint, const std::string& controller_key);
  // Ends the command if the file leads to another controller.
  void require_controller(const ControllerLink& link, const std::string& controller_key) const;

  template <class Settings>
  Settings load(Result<Settings> (*read)(const std::filesystem::path&)) {
    write();
    auto settings = read(draft_);
    if (!settings) reject(settings.error());
    return *std::move(settings);
  }
  void commit();

 private:
  void write();
  [[noreturn]] void reject(std::string why) const;

  std::filesystem::path file_;
  std::filesystem::path draft_;
  std::string text_;
  std::set<std::string> keys_;
};

}  // namespace npuward
