#pragma once

// Each other source file in this folder is a libFuzzer target, which tools/fuzz.py builds and runs.

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace npuward {

void fuzz(std::string_view input);

inline void require(bool condition) {
  if (!condition) std::abort();
}

// For texts that end up in JSON and on terminals.
inline void require_printable(std::string_view text) {
  require(std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; }));
}

}  // namespace npuward

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  npuward::fuzz({data, size});
  return 0;
}
