// Stands in for libdcmi. It is loaded through a link, and sends an event for each line that is written to the
// named pipe `dcmi-events` beside that link: "LOGIC_ID CODE SEVERITY ASSERTION", or "crash". Beside it too, a
// file `dcmi-v2` leaves only the second API working, and `dcmi-hang` makes initialisation hang.
//
// It shares no declaration with the agent, and writes at the documented offsets, so that it checks the
// agent's.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <thread>

namespace {

constexpr int bad_argument = -8001;
constexpr int not_ready = -8012;
constexpr int unsupported = -8255;

struct Filter {
  std::array<std::uint64_t, 6> words;
};
using Callback = void (*)(void*);

bool is_initialised = false;

std::filesystem::path beside_link(const char* name) {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&beside_link), &library);
  return std::filesystem::path(library.dli_fname).parent_path() / name;
}

int initialise(bool second_api) {
  if (std::filesystem::exists(beside_link("dcmi-hang"))) ::pause();
  is_initialised = second_api == std::filesystem::exists(beside_link("dcmi-v2"));
  return is_initialised ? 0 : unsupported;
}

void send_events(std::FILE* pipe, Callback callback) {
  constexpr std::size_t payload = 8;
  for (std::array<char, 128> line{}; std::fgets(line.data(), line.size(), pipe) != nullptr;) {
    if (std::string_view(line.data()).starts_with("crash")) std::raise(SIGKILL);
    std::uint16_t chip = 0;
    std::uint32_t code = 0;
    alignas(8) std::array<unsigned char, 360> event{};
    if (std::sscanf(line.data(), "%hu %x %hhu %hhu", &chip, &code, &event[payload + 10],
                    &event[payload + 11]) != 4)
      continue;
    std::memcpy(&event[payload], &code, sizeof code);
    std::memcpy(&event[payload + 4], &chip, sizeof chip);
    constexpr std::string_view name = "simulated fault";
    name.copy(reinterpret_cast<char*>(&event[payload + 32]), name.size());
    callback(event.data());
  }
}

int subscribe(bool every_device, const Filter& filter, Callback callback) {
  if (!every_device || filter.words[0] != 0 || callback == nullptr) return bad_argument;
  std::FILE* pipe = is_initialised ? std::fopen(beside_link("dcmi-events").c_str(), "r+") : nullptr;
  if (pipe == nullptr) return not_ready;
  std::thread(send_events, pipe, callback).detach();
  return 0;
}

}  // namespace

extern "C" {

int dcmi_init() { return initialise(false); }
int dcmiv2_init() { return initialise(true); }

int dcmi_subscribe_fault_event(int card, int chip, Filter filter, Callback callback) {
  return subscribe(card == -1 && chip == -1, filter, callback);
}
int dcmiv2_subscribe_fault_event(int device, Filter filter, Callback callback) {
  return subscribe(device == -1, filter, callback);
}
}
