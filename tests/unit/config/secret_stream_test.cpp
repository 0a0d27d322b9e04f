#include "config/secret_stream.h"

#include <gtest/gtest.h>

#include "config/secret_text.h"

namespace npuward {
namespace {

TEST(SecretStream, EveryWayToCutATextGivesWhatTheWholeDoes) {
  const std::vector<std::string> secrets{"abab", "bc\nd\n", "d*", " "};
  for (const std::string text : {"xababab abac", "ababc\nd*aba", "bc\nbc\ndbc\n"}) {
    std::string expected = text;
    blank_out(expected, secrets);
    for (unsigned cuts = 0; cuts < 1U << (text.size() - 1); ++cuts) {
      SecretStream stream(secrets);
      std::string shown;
      for (std::size_t start = 0, end = 1; end <= text.size(); ++end) {
        if (end < text.size() && (cuts >> (end - 1) & 1U) == 0) continue;
        shown += stream.pass(std::string_view(text).substr(start, end - start));
        start = end;
      }
      ASSERT_EQ(shown.append(stream.pass("")), expected) << cuts;
    }
  }
}

TEST(SecretStream, OnlyWhatMayStartASecretWaits) {
  SecretStream stream({"hunter2"});
  EXPECT_EQ(stream.pass("50% hun"), "50% ");
  EXPECT_EQ(stream.pass("gry hunter2"), "hungry *******");
}

}  // namespace
}  // namespace npuward
