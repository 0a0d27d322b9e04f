#include "daemon/agent/log_pruner.h"

#include <algorithm>
#include <utility>

#include "daemon/io/worker.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr Duration usual_interval = 10min;
// A replica's logs are made a moment before its record, and its user will want to read how it ended.
constexpr Duration least_age = 1min;

struct Logs {
  fs::file_time_type written;
  std::uintmax_t bytes = 0;
  fs::path folder;
};

// The folder is the job's user's, so links in it are not followed.
Logs measure(const fs::path& folder) {
  std::error_code error;
  Logs logs{.written = fs::last_write_time(folder, error), .folder = folder};
  for (fs::directory_iterator file(folder, error); file != fs::directory_iterator(); file.increment(error)) {
    if (!fs::is_regular_file(file->symlink_status(error))) continue;
    const std::uintmax_t bytes = file->file_size(error);
    if (error) continue;
    logs.bytes += bytes;
    logs.written = std::max(logs.written, file->last_write_time(error));
  }
  return logs;
}

class Pruner {
 public:
  Pruner(EventLoop& loop, const AgentSettings& settings)
      : loop_(loop), state_directory_(settings.state_directory), retention_(settings.logs) {
    timer_ = loop_.after(least_age, [this] { prune(); });
  }

 private:
  void prune() {
    if (!disk_) disk_.emplace(loop_);
    disk_->run([this] { prune_logs(state_directory_, retention_); });
    timer_ = loop_.after(std::clamp(retention_.age, least_age, usual_interval), [this] { prune(); });
  }

  EventLoop& loop_;
  fs::path state_directory_;
  LogRetention retention_;
  Subscription timer_;
  std::optional<Worker> disk_;
};

}  // namespace

void prune_logs(const fs::path& state_directory, const LogRetention& retention) {
  std::error_code error;
  std::vector<Logs> ended;
  for (fs::directory_iterator folder(state_directory / "logs", error); folder != fs::directory_iterator();
       folder.increment(error)) {
    if (!fs::exists(state_directory / "instances" / folder->path().filename(), error) && !error)
      ended.push_back(measure(*folder));
  }
  std::ranges::sort(ended, std::greater(), &Logs::written);
  std::uintmax_t newer_bytes = 0;
  for (const Logs& logs : ended) {
    const auto age = fs::file_time_type::clock::now() - logs.written;
    // The one that crosses the limit stays, or a single large log would never be read.
    const bool has_no_room = std::exchange(newer_bytes, newer_bytes + logs.bytes) >=
                             static_cast<std::uintmax_t>(retention.megabytes) << 20U;
    if (age >= least_age && (age > retention.age || has_no_room)) fs::remove_all(logs.folder, error);
  }
}

Subscription keep_logs_pruned(EventLoop& loop, const AgentSettings& settings) {
  return std::make_shared<Pruner>(loop, settings);
}

}  // namespace npuward
