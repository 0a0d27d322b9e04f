#include "config/layouts.h"

#include <gmock/gmock.h>

namespace npuward {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<int> allowed(std::string_view name, bool distributed) {
  std::vector<int> counts;
  for (int count = 1; count <= most_npus_per_replica; ++count) {
    if (check_npu_count(*find_layout(name), count, distributed)) counts.push_back(count);
  }
  return counts;
}

Result<> check_block(int block, std::vector<Role> roles) {
  return check_sp_block({.roles = std::move(roles), .topology = {.sp_block = block}});
}

TEST(Layouts, EveryNameIsFoundHoweverItIsTyped) {
  for (const std::string_view name : layout_names()) EXPECT_EQ(find_layout(name)->name, name);
  EXPECT_EQ(find_layout(" Module-910B-8 "), find_layout("module-910b-8"));
  EXPECT_EQ(find_layout("chip3-node9"), nullptr);
  EXPECT_EQ(find_layout(""), nullptr);
}

TEST(Layouts, EachServerHasItsCounts) {
  EXPECT_THAT(allowed("module", true), ElementsAre(1, 2, 4, 8));
  EXPECT_THAT(allowed("half", true), ElementsAre(1, 2, 4));
  EXPECT_THAT(allowed("card", false), ElementsAre(1, 2));
  EXPECT_THAT(allowed("card", true), ElementsAre(2));
  EXPECT_THAT(allowed("chip4-node8", true), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(allowed("module-910b-8", true), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(allowed("module-910b-16", true), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16));
  EXPECT_THAT(allowed("chip2-node16", true), ElementsAre(2, 4, 6, 8, 10, 12, 14, 16));
  EXPECT_THAT(allowed("module-a3-16-super-pod", false), ElementsAre(1, 2, 4, 6, 8, 10, 12, 14, 16));
  EXPECT_THAT(allowed("module-a3-16-super-pod", true), ElementsAre(16));
}

TEST(Layouts, ARefusedCountNamesTheAllowedOnes) {
  EXPECT_EQ(check_npu_count(*find_layout("module"), 3, false).error(),
            "on module, a replica takes 1, 2, 4 or 8 NPUs, not 3");
  EXPECT_TRUE(check_npu_count(*find_layout("chip2-node16-sp"), 0, true));
}

TEST(Layouts, SpBlockIsWholeReplicasAndDividesTheJob) {
  const std::vector<Role> roles{{.npus = 0}, {.replicas = 6, .npus = 16}};
  for (const int block : {0, 16, 32, 48, 96}) EXPECT_TRUE(check_block(block, roles)) << block;
  for (const int block : {8, 24, 64, 192})
    EXPECT_THAT(check_block(block, roles).error(), HasSubstr("use 16, 32, 48 or 96"));
  EXPECT_THAT(check_block(2, {{.npus = 4}}).error(), HasSubstr("use 4"));
  EXPECT_THAT(check_block(24, {{.npus = 8}, {.npus = 16}}).error(), HasSubstr("the same number"));
}

}  // namespace
}  // namespace npuward
