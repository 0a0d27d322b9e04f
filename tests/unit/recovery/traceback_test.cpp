#include "recovery/launcher/traceback.h"

#include <gtest/gtest.h>

namespace npuward::launcher {
namespace {

std::string around(const std::string& before, const std::string& after) {
  return before + "Traceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nValueError: no\n" +
         after;
}

TEST(Traceback, IsFatalWhenNothingButTheFrameworksLastWordsFollow) {
  EXPECT_TRUE(ends_in_fatal_traceback(around("", "")));
  EXPECT_TRUE(ends_in_fatal_traceback(around("step 1\n 10%|#  | 1/10", "")));
  EXPECT_TRUE(ends_in_fatal_traceback(around("", "[ERROR] 2026-01-01 (PID:7) ERR99999 UNKNOWN\n")));
  EXPECT_TRUE(ends_in_fatal_traceback(around("", "[W101 10:00:00 Group.cpp:12] Warning: not destroyed\n")));
  EXPECT_TRUE(ends_in_fatal_traceback(
      "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"a.py\"\n[rank1]: KeyError: 1\n"));
}

TEST(Traceback, IsNotFatalWhenTheProgramWentOn) {
  EXPECT_FALSE(ends_in_fatal_traceback(""));
  EXPECT_FALSE(ends_in_fatal_traceback(around("", "[epoch 2] loss 0.1\n")));
  EXPECT_FALSE(ends_in_fatal_traceback(around("Exception ignored in: <function Loader.__del__>\n", "")));
  EXPECT_FALSE(ends_in_fatal_traceback(around("Exception in thread Thread-1:\n", "")));
}

}  // namespace
}  // namespace npuward::launcher
