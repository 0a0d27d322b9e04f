#pragma once

#include <functional>
#include <map>

#include "daemon/io/worker.h"
#include "recovery/node_messages.h"

namespace npuward {

// The container of that pod in which the process runs, or nothing. It reads /proc, and needs no API.
std::string container_of(int pid, const std::string& pod_uid);

// Has the ranks save in pods that npuward did not start. It needs the host's pid namespace.
class PodStopper {
 public:
  PodStopper(EventLoop& loop, std::function<void(PodStopping)> report);
  ~PodStopper();

  void note_report(Stamp stamp) { last_report_ = stamp; }
  void obey(const StopPod& order);

 private:
  struct Stopping;
  void begin(const StopPod& order);
  void track(const std::string& uid);
  void flush(const std::string& uid);

  EventLoop& loop_;
  std::function<void(PodStopping)> report_;
  Stamp last_report_;
  std::map<std::string, std::unique_ptr<Stopping>> pods_;
  Worker inspector_;
};

}  // namespace npuward
