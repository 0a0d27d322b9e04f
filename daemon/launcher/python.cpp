#include "daemon/launcher/python.h"

#include "daemon/io/process.h"

namespace npuward {
namespace {

std::filesystem::path library_directory() { return shared_directory() / "python"; }

}  // namespace

void add_library_path(Environment& environment) {
  const std::string library = library_directory();
  std::string& path = environment["PYTHONPATH"];
  if (path.find(library) == std::string::npos) path = path.empty() ? library : library + ':' + path;
}

std::vector<std::string> boot_command(const std::string& python, const std::string& program) {
  return {python, "-u", library_directory() / "npuward/_boot" / program};
}

}  // namespace npuward
