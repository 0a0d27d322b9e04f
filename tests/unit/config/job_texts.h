#pragma once

#include <gmock/gmock.h>

#include "config/job_file.h"

namespace npuward {

inline std::string replaced(std::string_view original, std::string_view from, std::string_view to) {
  std::string text(original);
  EXPECT_THAT(text, testing::HasSubstr(std::string(from)));
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

inline JobFile read(std::string_view text) {
  const auto file = parse_job_file(text, "job.yaml");
  EXPECT_TRUE(file) << file.error();
  return file.value_or(JobFile{});
}

inline std::string error_of(std::string_view text) {
  const auto file = parse_job_file(text, "job.yaml");
  return file ? "(accepted)" : file.error();
}

}  // namespace npuward
