// npuward-sensor makes the calls that can crash or hang their caller, so that the agent never does.
//
//   events LIBRARY   libdcmi's fault events, a line each, on descriptor 3
//   disk PATH        one line about the file system, on standard output

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "daemon/agent/sensor/dcmi_abi.h"

namespace npuward {
namespace {

constexpr int to_agent = 3;

// On the library's threads. A write this short to a pipe is never mixed with another.
void on_event(dcmi::Event* event) {
  if (event == nullptr || event->type != 0) return;
  auto name = event->name;
  name.back() = '\0';
  std::ranges::replace(name, '\n', ' ');
  ::dprintf(to_agent, "event %u %X %u %u %s\n", event->logic_id, event->event_id, event->severity,
            event->assertion, name.data());
}

// 0, or the library's error code.
template <class Subscribe, class... Devices>
int subscribe(void* library, const char* init_name, const char* subscribe_name, Devices... devices) {
  constexpr int unsupported = -8255;
  const auto init = reinterpret_cast<dcmi::Init>(::dlsym(library, init_name));
  const auto call = reinterpret_cast<Subscribe>(::dlsym(library, subscribe_name));
  if (init == nullptr || call == nullptr) return unsupported;
  const int error = init();
  return error != 0 ? error : call(devices..., dcmi::Filter{}, on_event);
}

int listen(const char* path) {
  void* library = ::dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
  if (library == nullptr) {
    ::dprintf(to_agent, "%s\n", ::dlerror());
    return 1;
  }
  using dcmi::every_device;
  const int first = subscribe<dcmi::Subscribe>(library, "dcmi_init", "dcmi_subscribe_fault_event",
                                               every_device, every_device);
  const int second = first == 0 ? 0
                                : subscribe<dcmi::SubscribeV2>(library, "dcmiv2_init",
                                                               "dcmiv2_subscribe_fault_event", every_device);
  if (second != 0) {
    ::dprintf(to_agent, "dcmi answered %d and dcmiv2 %d; some hosts open the driver to root only\n", first,
              second);
    return 1;
  }
  ::dprintf(to_agent, "listening through %s\n", first == 0 ? "dcmi" : "dcmiv2");
  while (true) ::pause();
}

int describe_disk(const char* path) {
  struct statvfs disk {};
  if (::statvfs(path, &disk) != 0) {
    std::printf("error %s\n", std::strerror(errno));
    return 0;
  }
  // Some file systems count no inodes at all.
  std::printf("space %lu %d %d\n", disk.f_bavail * disk.f_frsize >> 20U,
              static_cast<int>(disk.f_files == 0 || disk.f_favail > 0),
              static_cast<int>((disk.f_flag & ST_RDONLY) == 0));
  return 0;
}

}  // namespace
}  // namespace npuward

int main(int count, char** arguments) {
  const std::string_view command = count == 3 ? arguments[1] : "";
  if (command == "events") return npuward::listen(arguments[2]);
  if (command == "disk") return npuward::describe_disk(arguments[2]);
  std::fputs("npuward-sensor is started by the agent\n", stderr);
  return 64;
}
