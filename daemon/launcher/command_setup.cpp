#include "daemon/launcher/command_setup.h"

#include "daemon/launcher/python.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

Result<> prepare_paths(const Launch& launch, const fs::path& directory, bool is_main) {
  // A preparation step may be what fetches the inputs.
  for (const std::string& input : is_main ? launch.inputs : std::vector<std::string>{}) {
    if (::access((directory / input).c_str(), R_OK) != 0) return fail_errno("cannot read the input " + input);
  }
  std::vector<std::string> outputs = launch.outputs;
  if (!launch.log_copies.empty()) outputs.push_back(launch.log_copies);
  for (const std::string& output : outputs) {
    std::error_code error;
    fs::create_directories(directory / output, error);
    if (error) return fail_errno("cannot create the directory " + output, error.value());
  }
  return {};
}

}  // namespace

Result<SpawnOptions> prepare_command(const launcher::StartCommand& start, const fs::path& instance_directory,
                                     const std::string& hand_over_address) {
  const Launch& launch = start.launch;
  const bool is_main = start.program == launch.main;
  Environment environment = start.program.environment;
  for (const MemberFile& file : launch.files) environment[file.variable] = instance_directory / file.name;
  environment.merge(current_environment());
  environment.erase("NPUWARD_LAUNCHER");
  if (is_main) environment["NPUWARD_LAUNCHER"] = hand_over_address;
  std::string& path = environment["PATH"];
  path += ':' + program_directory().string();
  if (is_main && launch.torchrun_shim) path = (shared_directory() / "shims").string() + ':' + path;
  add_library_path(environment);

  std::string directory = start.program.directory;
  if (directory.empty())
    directory = ::access(launch.fallback_directory.c_str(), X_OK) == 0 ? launch.fallback_directory
                                                                       : environment["HOME"];
  environment["PWD"] = directory;
  return prepare_paths(launch, directory, is_main).map([&] {
    return SpawnOptions{start.program.command, environment, directory};
  });
}

}  // namespace npuward
