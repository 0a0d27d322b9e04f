#include "config/references.h"

namespace npuward {
namespace {

// Variables that refer to each other can double at every step. Linux would refuse anything longer anyway.
constexpr std::size_t longest_expansion = std::size_t{128} * 1024;

}  // namespace

std::string expand_references(std::string_view text, const Environment& variables) {
  std::string expanded;
  while (!text.empty() && expanded.size() <= longest_expansion) {
    const auto end = text.starts_with("$(") ? text.find(')') : std::string_view::npos;
    if (end == std::string_view::npos) {
      expanded += text.front();
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    const auto found = variables.find(std::string(text.substr(2, end - 2)));
    expanded += found == variables.end() ? text.substr(0, end + 1) : found->second;
    text.remove_prefix(end + 1);
  }
  return expanded;
}

}  // namespace npuward
