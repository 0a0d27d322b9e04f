#include "daemon/agent/container.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "daemon/agent/volumes.h"

namespace npuward {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

Container trainer() {
  return {.instance = "ab-1",
          .image = "bert:1",
          .user = {"ann", {1000, 100, {100, 999}}},
          .chips = {{.physical_id = PhysicalId{5}}},
          .installation = "/usr/lib/npuward",
          .state_directory = "/state",
          .logs = "/state/logs/ab-1",
          .launcher_arguments = {"ab-1"}};
}

std::string command_for(const Container& container) {
  const auto exists = [](const std::string& path) { return path != "/dev/hisi_hdc"; };
  const auto command = container_command({"docker", {"--privileged"}}, container, exists);
  return command ? fmt::to_string(fmt::join(*command, " ")) : "error: " + command.error();
}

TEST(Container, GetsItsOwnChipsItsAccountAndTheDriver) {
  EXPECT_THAT(
      command_for(trainer()),
      AllOf(HasSubstr("--device /dev/davinci5 --device /dev/davinci_manager"), Not(HasSubstr("hisi_hdc")),
            HasSubstr("--user 1000:100"), HasSubstr("--group-add 999"), HasSubstr("no-new-privileges"),
            HasSubstr("source=/usr/local/dcmi,target=/usr/local/dcmi,readonly"),
            EndsWith("--privileged --entrypoint /.npuward/bin/npuward-launcher bert:1 ab-1")));
}

TEST(Container, AJobsOwnMountOfTheDriverIsNotRepeated) {
  Container container = trainer();
  container.volumes = {{.source = "/opt/driver", .target = "/usr/local/Ascend/driver/"}};
  EXPECT_THAT(command_for(container), Not(HasSubstr("source=/usr/local/Ascend/driver")));
}

TEST(Container, AJobCannotAddOptionsOrReplaceTheLauncher) {
  Container container = trainer();
  for (const char* target : {"/data,source=/", "/.npuward", "/x/../.npuward/bin", "/", "//", "/x/.."}) {
    container.volumes = {{.source = "/data", .target = target}};
    EXPECT_THAT(command_for(container), HasSubstr("error: cannot mount")) << target;
  }
  container = trainer();
  container.image = "--volume=/:/host";
  EXPECT_THAT(command_for(container), HasSubstr("is not the name of an image"));
}

TEST(Container, ItsChipsAreNumberedFromZero) {
  InstanceOrder order;
  order.launch.chips = {{.logic_id = LogicId{4}}, {.logic_id = LogicId{6}}};
  EXPECT_EQ(inside_container(order).launch.main.environment.at("ASCEND_RT_VISIBLE_DEVICES"), "0,1");
}

MountTable node_mounts() {
  return parse_mountinfo(
      "1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
      "2 1 8:2 /users /my\\040home rw - xfs /dev/sda2 rw\n"
      "3 1 0:50 / /mnt/data rw shared:2 master:1 - nfs4 filer:/export/data rw\n");
}

TEST(Volumes, AnNfsVolumeIsTakenFromWhereTheNodeHasIt) {
  EXPECT_EQ(find_nfs_path(node_mounts(), "filer:/export/data"), "/mnt/data");
  EXPECT_EQ(find_nfs_path(node_mounts(), "filer:/export/data/bert"), "/mnt/data/bert");
  for (const char* absent :
       {"filer:/export/database", "filer:/export/data/../x", "other:/export/data", "filer"})
    EXPECT_EQ(find_nfs_path(node_mounts(), absent), std::nullopt) << absent;
}

TEST(Volumes, APathThatWasSwappedBeforeItWasMountedIsNoticed) {
  const std::string expected =
      fingerprint_volumes(node_mounts(), {{.source = "/my home/ann/data"}, {.kind = VolumeKind::memory}});
  EXPECT_TRUE(
      has_volumes(parse_mountinfo("9 8 8:2 /users/ann/data /data rw - xfs /dev/sda2 rw\n"), expected));
  EXPECT_FALSE(
      has_volumes(parse_mountinfo("9 8 8:2 /users/bo/data /data rw - xfs /dev/sda2 rw\n"), expected));
}

}  // namespace
}  // namespace npuward
