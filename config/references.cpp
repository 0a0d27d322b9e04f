#include "config/references.h"

#include <cctype>

namespace npuward {
namespace {

// Variables that refer to each other can double at every step. Linux would refuse anything longer anyway.
constexpr std::size_t longest_expansion = std::size_t{128} * 1024;

// Kubernetes halves every $$. Where that would leave a $ with no meaning, the shell's own $$ was meant.
bool escapes_a_dollar(std::string_view text) {
  if (!text.starts_with("$$") || text.size() == 2) return false;
  return std::isalpha(static_cast<unsigned char>(text[2])) != 0 ||
         std::string_view("({$!?@#").find(text[2]) != std::string_view::npos;
}

}  // namespace

std::string expand_references(std::string_view text, const Environment& variables) {
  std::string expanded;
  while (!text.empty() && expanded.size() <= longest_expansion) {
    const auto end = text.starts_with("$(") ? text.find(')') : std::string_view::npos;
    if (text.starts_with("$$$$")) {
      expanded += "$$";
      text.remove_prefix(4);
      continue;
    }
    if (end == std::string_view::npos) {
      expanded += text.front();
      text.remove_prefix(escapes_a_dollar(text) ? 2 : 1);
      continue;
    }
    const auto found = variables.find(std::string(text.substr(2, end - 2)));
    expanded += found == variables.end() ? text.substr(0, end + 1) : found->second;
    text.remove_prefix(end + 1);
  }
  return expanded;
}

}  // namespace npuward
