// Stands in for npu-smi and hccn_tool. It is run through a link, and shows the npus.json beside that link.

#include <unistd.h>

#include <array>
#include <cstdio>

#include "daemon/io/process.h"
#include "drill/simulated_smi.h"

namespace {

std::filesystem::path folder_of_link(const std::string& invoked_as) {
  if (invoked_as.find('/') != std::string::npos) return std::filesystem::path(invoked_as).parent_path();
  const auto on_path = npuward::find_program(invoked_as, npuward::current_environment()["PATH"]);
  return on_path.value_or("").parent_path();
}

bool is_confirmed(int questions) {
  for (int asked = 0; asked < questions; ++asked) {
    std::puts(asked == 0 ? "Reset the simulated chip? (Y/N)" : "And every chip of its card? (Y/N)");
    std::array<char, 16> answer{};
    if (std::fgets(answer.data(), answer.size(), stdin) == nullptr || (answer[0] != 'y' && answer[0] != 'Y'))
      return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  const auto folder = folder_of_link(argv[0]);
  const auto npus = npuward::load_simulated_npus(folder);
  if (!npus) {
    std::fprintf(stderr, "%s\n", npus.error().c_str());
    return 1;
  }
  if (npus->hang) ::pause();
  const auto answer_as = std::string_view(argv[0]).ends_with("hccn_tool") ? npuward::answer_as_hccn_tool
                                                                          : npuward::answer_as_npu_smi;
  const auto answer = answer_as(*npus, {argv + 1, argv + argc});
  if (answer.resets &&
      !(is_confirmed(npus->reset_questions) && npuward::reset_simulated_chip(folder, *answer.resets)))
    return 1;
  std::fputs(answer.output.c_str(), stdout);
  return answer.exit_status;
}
