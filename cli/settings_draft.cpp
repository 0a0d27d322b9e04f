#include "cli/settings_draft.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "cli/command_line.h"
#include "config/yaml_file.h"
#include "daemon/io/files.h"

namespace npuward {

namespace fs = std::filesystem;

SettingsDraft::SettingsDraft(const fs::path& file)
    : file_(fs::weakly_canonical(fs::absolute(file))), draft_(file_.string() + ".draft") {
  if (fs::exists(file_)) text_ = or_exit(exit_usage, read_file(file_));
  if (!text_.empty() && !text_.ends_with('\n')) text_ += '\n';
  // The second document is all there is when the file has only comments.
  or_exit(exit_usage,
          read_yaml(text_ + "---\n{}\n", file_.string(), [&](const std::vector<Field>& documents) {
            for (const Field& entry : documents.front().entries()) keys_.insert(in_lower_case(entry.key()));
          }));
}

SettingsDraft::~SettingsDraft() { ::unlink(draft_.c_str()); }

bool SettingsDraft::had(const std::string& key) const { return keys_.contains(in_lower_case(key)); }

void SettingsDraft::add(const std::string& key, const std::string& value) {
  if (!had(key)) text_ += fmt::format("{}:{}\n", key, value);
}

void SettingsDraft::add_text(const std::string& key, const std::string& text) {
  add(key, ' ' + yaml_string(text));
}

void SettingsDraft::add_link(const std::string& endpoint, const std::string& controller_key) {
  add_text("keyFile", file_.stem().string() + ".key");
  add("controller",
      fmt::format("\n  endpoint: {}\n  key: {}", yaml_string(endpoint), yaml_string(controller_key)));
}

void SettingsDraft::require_controller(const ControllerLink& link, const std::string& controller_key) const {
  if (link.controller_key == controller_key) return;
  throw CommandError{exit_usage,
                     fmt::format("{} is set up for another controller, at {}; take `controller` out of "
                                 "it, or choose another file",
                                 file_.string(), link.endpoint)};
}

void SettingsDraft::write() {
  std::error_code ignored;  // Writing says more.
  fs::create_directories(file_.parent_path(), ignored);
  if (!replace_file(draft_, text_))
    throw CommandError{exit_usage, fail_errno("cannot write " + file_.string()).value()};
  // A new one holds no secret, and a service's account must read it, whatever the umask.
  struct stat before {};
  if (::stat(file_.c_str(), &before) != 0) return fs::permissions(draft_, static_cast<fs::perms>(0644));
  if (::chown(draft_.c_str(), before.st_uid, before.st_gid) != 0 ||
      ::chmod(draft_.c_str(), before.st_mode) != 0)
    throw CommandError{exit_usage, fail_errno("cannot keep the owner of " + file_.string()).value()};
}

void SettingsDraft::reject(std::string why) const {
  if (why.starts_with(draft_.string())) why.replace(0, draft_.string().size(), file_.string());
  throw CommandError{exit_usage, std::move(why)};
}

void SettingsDraft::commit() { fs::rename(draft_, file_); }

}  // namespace npuward
