#include "config/secret_text.h"

#include <boost/locale/encoding_utf.hpp>

#include "config/text.h"

namespace npuward {

bool fits_in_variable(std::string_view value) {
  return value.find('\0') == std::string_view::npos &&
         boost::locale::conv::utf_to_utf<char>(value.begin(), value.end()) == value;
}

void blank_out(std::string& text, const std::vector<std::string>& secrets) {
  if (secrets.empty()) return;
  // Secrets can overlap, so all are looked for in the text as it was.
  const std::string original = text;
  for (const std::string& whole : secrets) {
    // One read from a file often ends in a newline that the job strips.
    const std::string_view secret = without_outer_spaces(whole);
    if (secret.empty()) continue;
    for (auto at = original.find(secret); at != std::string::npos; at = original.find(secret, at + 1)) {
      text.replace(at, secret.size(), secret.size(), '*');
    }
  }
}

}  // namespace npuward
