#include "systemd/service_manager.h"

#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cstdint>

#include "systemd/journal.h"

namespace npuward {
namespace {

constexpr int feedings_per_timeout = 4;
constexpr std::size_t longest_status = 512;

void notify(const std::string& message) { ::sd_notify(0, message.c_str()); }

// systemd drops a status that is not UTF-8, so it is cut between characters.
std::string_view shortened(std::string_view line) {
  std::size_t end = std::min(line.size(), longest_status);
  while (end > 0 && end < line.size() && (static_cast<unsigned char>(line[end]) & 0xC0U) == 0x80U) --end;
  return line.substr(0, end);
}

}  // namespace

ServiceManager::ServiceManager() {
  log_to_journal_if_connected();
  if (std::uint64_t timeout = 0; ::sd_watchdog_enabled(0, &timeout) > 0) {
    feeding_interval_ = std::chrono::ceil<std::chrono::milliseconds>(std::chrono::microseconds(timeout) /
                                                                     feedings_per_timeout);
  }
}

void ServiceManager::feed_watchdog() { notify("WATCHDOG=1"); }

void ServiceManager::ready() { notify("READY=1"); }

void ServiceManager::reloading() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  notify("RELOADING=1\nMONOTONIC_USEC=" + std::to_string(now / std::chrono::microseconds(1)));
}

void ServiceManager::stopping() { notify("STOPPING=1"); }

void ServiceManager::status(std::string_view line) {
  if (line == status_) return;
  status_ = line;
  // The line may quote a tool, and a second line would be read as a command.
  std::string message = "STATUS=" + std::string(shortened(line));
  std::ranges::replace(message, '\n', ' ');
  notify(message);
}

}  // namespace npuward
