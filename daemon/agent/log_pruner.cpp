#include "daemon/agent/log_pruner.h"

#include <sys/stat.h>

#include <algorithm>
#include <deque>

#include "daemon/io/worker.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr Duration usual_interval = 10min;
// A replica's logs are made a moment before its record, and its user will want to read how it ended.
constexpr Duration least_age = 1min;
constexpr std::uintmax_t block_bytes = 512;

// The folder is the job's user's. So links are not followed, and neither lengths nor times that it can set
// count.
EndedLogs measure(const fs::path& folder) {
  EndedLogs logs{.folder = folder};
  std::time_t changed = 0;
  const auto add = [&](const fs::path& path) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) == 0) changed = std::max(changed, status.st_ctime);
    logs.bytes += status.st_blocks * block_bytes;
    return status.st_uid;
  };
  logs.owner = add(folder);
  std::error_code error;
  for (fs::recursive_directory_iterator file(folder, error); file != fs::recursive_directory_iterator();
       file.increment(error))
    add(file->path());
  logs.age = std::chrono::seconds(std::time(nullptr) - changed);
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
    disk_->run([this] {
      std::error_code ignored;
      for (const fs::path& folder : logs_to_remove(find_ended_logs(state_directory_), retention_))
        fs::remove_all(folder, ignored);
    });
    timer_ = loop_.after(std::clamp(retention_.age, least_age, usual_interval), [this] { prune(); });
  }

  EventLoop& loop_;
  fs::path state_directory_;
  LogRetention retention_;
  Subscription timer_;
  std::optional<Worker> disk_;
};

}  // namespace

std::vector<EndedLogs> find_ended_logs(const fs::path& state_directory) {
  std::error_code error;
  std::vector<EndedLogs> ended;
  for (fs::directory_iterator folder(state_directory / "logs", error); folder != fs::directory_iterator();
       folder.increment(error)) {
    if (!fs::exists(state_directory / "instances" / folder->path().filename(), error) && !error) {
      ended.push_back(measure(*folder));
    } else {
      // So that a quiet replica's age counts from its end.
      fs::last_write_time(*folder, fs::file_time_type::clock::now(), error);
    }
  }
  return ended;
}

std::vector<fs::path> logs_to_remove(std::vector<EndedLogs> all, const LogRetention& retention) {
  struct Account {
    std::deque<const EndedLogs*> oldest_first;
    std::uintmax_t bytes = 0;
  };
  std::ranges::sort(all, std::greater(), &EndedLogs::age);
  std::vector<fs::path> going;
  std::map<uid_t, Account> accounts;
  std::uintmax_t total = 0;
  for (const EndedLogs& logs : all) {
    if (logs.age > std::max(retention.age, least_age)) {
      going.push_back(logs.folder);
      continue;
    }
    accounts[logs.owner].oldest_first.push_back(&logs);
    accounts[logs.owner].bytes += logs.bytes;
    total += logs.bytes;
  }
  while (!accounts.empty() && total > static_cast<std::uintmax_t>(retention.megabytes) << 20U) {
    const auto largest =
        std::ranges::max_element(accounts, {}, [](const auto& account) { return account.second.bytes; });
    auto& [oldest_first, bytes] = largest->second;
    const EndedLogs& oldest = *oldest_first.front();
    if (oldest_first.size() == 1 || oldest.age < least_age) {
      // What it cannot give up yet is not for the others to pay for.
      total -= bytes;
      accounts.erase(largest);
      continue;
    }
    going.push_back(oldest.folder);
    bytes -= oldest.bytes;
    total -= oldest.bytes;
    oldest_first.pop_front();
  }
  return going;
}

Subscription keep_logs_pruned(EventLoop& loop, const AgentSettings& settings) {
  return std::make_shared<Pruner>(loop, settings);
}

}  // namespace npuward
