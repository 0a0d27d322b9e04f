#pragma once

#include <memory>
#include <string>

#include "config/result.h"

namespace npuward {

// A POSIX extended regular expression.
class Pattern {
 public:
  static Result<Pattern> compile(const std::string& source);

  [[nodiscard]] bool found_in(const std::string& text) const;
  bool operator==(const Pattern& other) const { return source_ == other.source_; }

 private:
  struct Compiled;
  Pattern(std::string source, std::shared_ptr<const Compiled> compiled)
      : source_(std::move(source)), compiled_(std::move(compiled)) {}

  std::string source_;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace npuward
