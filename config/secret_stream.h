#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace npuward {

// Blanks secrets out of a stream as blank_out would out of the whole, wherever the pieces are cut.
class SecretStream {
 public:
  explicit SecretStream(std::vector<std::string> secrets) : secrets_(std::move(secrets)) {}

  // What can be shown now, valid until the next call and while `piece` is. An ending that may be the start of
  // a secret is held back until more comes, or the empty piece that ends the stream.
  std::string_view pass(std::string_view piece);

 private:
  [[nodiscard]] std::size_t longest_unfinished_secret() const;

  std::vector<std::string> secrets_;
  std::string written_;  // What was held back, and then the last piece.
  std::string blanked_;  // The same, as it may be shown.
  std::size_t shown_ = 0;
};

}  // namespace npuward
