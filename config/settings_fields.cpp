#include "config/settings_fields.h"

#include <cstdlib>

namespace npuward {

namespace fs = std::filesystem;

std::string read_word(const Field& field) {
  std::string word = field.word();
  if (word.empty()) field.reject("a value is needed");
  return word;
}

fs::path read_path(const Field& field, const fs::path& file) {
  const std::string path = read_word(field);
  const char* home = std::getenv("HOME");
  if (path.starts_with("~/") && home != nullptr) return fs::path(home) / path.substr(2);
  return fs::absolute(file).parent_path() / path;
}

std::string read_program(const Field& field, const fs::path& file) {
  const std::string word = field.word();
  return word.find('/') == std::string::npos ? word : read_path(field, file).string();
}

}  // namespace npuward
