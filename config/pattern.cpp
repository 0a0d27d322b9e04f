#include "config/pattern.h"

#include <regex.h>

#include <array>

#include "config/text.h"

namespace npuward {

struct Pattern::Compiled {
  explicit Compiled(const std::string& source)
      : error(::regcomp(&expression, source.c_str(), REG_EXTENDED | REG_NOSUB)) {}
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  ~Compiled() {
    if (error == 0) ::regfree(&expression);
  }

  regex_t expression{};
  int error;
};

Result<Pattern> Pattern::compile(const std::string& source) {
  if (source.empty()) return fail("an empty pattern would match every line");
  auto compiled = std::make_shared<const Compiled>(source);
  if (compiled->error == 0) return Pattern(source, std::move(compiled));
  std::array<char, 128> reason{};
  ::regerror(compiled->error, &compiled->expression, reason.data(), reason.size());
  return fail(in_quotes(source) + " is not a POSIX extended regular expression: " + reason.data());
}

bool Pattern::found_in(const std::string& text) const {
  return ::regexec(&compiled_->expression, text.c_str(), 0, nullptr, 0) == 0;
}

}  // namespace npuward
