// In our packages, bin/NAME is this static program. It runs lib/npuward/NAME with the loader and the
// libraries that were packaged with it, so that the folder works in any place, on any distribution and inside
// any image. The loader is libexec/NAME, so that the process keeps its name. No variable is set, so children
// are unaffected.

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

int main(int count, char** arguments) {
  std::array<char, PATH_MAX> own{};
  if (::readlink("/proc/self/exe", own.data(), own.size() - 1) < 0) {
    std::perror("npuward needs /proc: cannot read /proc/self/exe");
    return 127;
  }
  const std::string path = own.data();
  const std::size_t last_slash = path.rfind('/');
  const std::string root = path.substr(0, path.rfind('/', last_slash - 1));
  // During an upgrade the kernel may call us "npuward.dpkg-tmp (deleted)".
  const std::string name = path.substr(last_slash, path.find_first_of(" .", last_slash) - last_slash);

  std::string loader = root + "/libexec" + name;
  std::string libraries = root + "/lib/npuward";
  std::string program = libraries + name;
  // libdcmi finds the rest of the driver there.
  if (const char* others = std::getenv("LD_LIBRARY_PATH"); others != nullptr && *others != '\0')
    libraries.append(":").append(others);

  std::string library_flag = "--library-path";
  std::string name_flag = "--argv0";
  std::vector<char*> command{loader.data(),    library_flag.data(), libraries.data(),
                             name_flag.data(), arguments[0],        program.data()};
  command.insert(command.end(), arguments + 1, arguments + count + 1);
  ::execv(loader.c_str(), command.data());
  std::perror(("cannot run " + loader + "; keep the whole npuward folder together").c_str());
  return 127;
}
