#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace npuward {

// A YAML value with its aliases and merge keys expanded. Scalars stay text, so `on` is never a boolean.
struct YamlNode {
  enum class Kind { null, scalar, list, mapping };
  Kind kind = Kind::null;
  int line = 0;
  std::string key;  // In the mapping that holds it.
  std::string text;
  std::vector<YamlNode> children;

  bool was_read = false;
  std::vector<std::string> missed_keys;  // Asked of this mapping, and absent.
};

// Thrown by the parser and by Field; read_yaml turns it into a Result.
struct YamlError {
  int line = 0;  // 0: the whole file.
  std::string reason;
};

std::vector<YamlNode> parse_yaml_documents(std::string_view bytes);

}  // namespace npuward
