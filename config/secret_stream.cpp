#include "config/secret_stream.h"

#include <algorithm>

#include "config/secret_text.h"
#include "config/text.h"

namespace npuward {

std::string_view SecretStream::pass(std::string_view piece) {
  if (secrets_.empty()) return piece;
  const std::string held = blanked_.substr(shown_);
  blanked_ = written_.erase(0, shown_).append(piece);
  blank_out(blanked_, secrets_);
  // What was held back may be the end of a secret whose start has gone.
  for (std::size_t at = 0; at < held.size(); ++at) {
    if (held[at] != written_[at]) blanked_[at] = held[at];
  }
  shown_ = written_.size() - (piece.empty() ? 0 : longest_unfinished_secret());
  return std::string_view(blanked_).substr(0, shown_);
}

std::size_t SecretStream::longest_unfinished_secret() const {
  const std::string_view text = written_;
  std::size_t longest = 0;
  for (const std::string& whole : secrets_) {
    const std::string_view secret = without_outer_spaces(whole);
    if (secret.empty()) continue;
    std::size_t length = std::min(secret.size() - 1, text.size());
    while (length > longest && !text.ends_with(secret.substr(0, length))) --length;
    longest = std::max(longest, length);
  }
  return longest;
}

}  // namespace npuward
