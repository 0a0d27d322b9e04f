#include "config/settings.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "config/yaml_file.h"

namespace npuward {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

const std::string first_key(40, 'a');
const std::string second_key = "#:{*" + std::string(36, 'b');

class SettingsFile : public testing::Test {
 protected:
  ~SettingsFile() override { std::filesystem::remove(file); }

  const std::filesystem::path& holding(const std::string& text) {
    std::ofstream(file) << text;
    return file;
  }

  std::filesystem::path file = fmt::format("{}npuward-settings-{}.yaml", testing::TempDir(), ::getpid());
  std::string link = fmt::format("keyFile: key\ncontroller: {{endpoint: head, key: {}}}\n", first_key);
};

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "(accepted)" : result.error();
}

TEST_F(SettingsFile, AnAgentNeedsOnlyItsLink) {
  const AgentSettings agent = load_agent_settings(holding(link)).value();
  EXPECT_EQ(agent.link.endpoint, "tcp://head:7420");
  EXPECT_EQ(agent.link.controller_key, first_key);
  EXPECT_EQ(agent.link.key_file, file.parent_path() / "key");
  EXPECT_NE(agent.node, "");
  EXPECT_EQ(agent.address, agent.node);
  EXPECT_EQ(agent.probe.npu_smi, "npu-smi");
}

TEST_F(SettingsFile, AnAgentWithATokenNeedsNothingElse) {
  const AgentSettings agent = load_agent_settings(holding("tokenFile: token\nstateDirectory: /s")).value();
  EXPECT_EQ(agent.token_file, file.parent_path() / "token");
  EXPECT_EQ(agent.link.key_file, "/s/agent.key");
  EXPECT_THAT(error_of(load_agent_settings(holding(link + "address: a b"))),
              HasSubstr("neither a host name"));
}

TEST_F(SettingsFile, AToolIsRelativeToTheFileOnlyWhenItIsAPath) {
  const auto probe = [&](const char* text) {
    return load_agent_settings(holding(link + text)).value().probe;
  };
  EXPECT_EQ(probe("probe: {npuSmi: bin/smi}").npu_smi, file.parent_path() / "bin/smi");
  EXPECT_EQ(probe("probe: {npuSmi: smi}").npu_smi, "smi");
  EXPECT_EQ(probe("probe: {npuSmi: ''}").npu_smi, "");
  EXPECT_EQ(probe("probe: {interval: 500ms}").interval, 500ms);
}

TEST_F(SettingsFile, AnUnknownKeyIsAnErrorWithItsLineAndASuggestion) {
  EXPECT_THAT(error_of(load_agent_settings(holding(link + "probe:\n  intervall: 1s\n"))),
              EndsWith(".yaml:4: probe.intervall: unknown key; did you mean \"interval\"?"));
  EXPECT_THAT(error_of(load_controller_settings(holding("key_file: key\n"))),
              EndsWith("did you mean \"keyFile\"?"));
}

TEST_F(SettingsFile, PrincipalsAreKeyedByPublicKey) {
  const auto controller =
      load_controller_settings(
          holding(fmt::format("keyFile: k\nnodes: {{n1: {}}}\nusers:\n  li: {{key: '{}', role: Operator}}\n",
                              first_key, second_key)))
          .value();
  EXPECT_EQ(controller.principals.at(first_key).name, "n1");
  EXPECT_EQ(controller.principals.at(first_key).access, Access::node);
  EXPECT_EQ(controller.principals.at(second_key).access, Access::cluster_operator);
  EXPECT_EQ(controller.principals.at(second_key).run_as, "li");
}

TEST_F(SettingsFile, RefusesPrincipalsThatAreUnclearOrUnsafe) {
  const auto error = [&](const char* text) {
    return error_of(
        load_controller_settings(holding("keyFile: k\n" + fmt::format(fmt::runtime(text), first_key))));
  };
  EXPECT_THAT(error("nodes: {{a: {0}, b: {0}}}"), HasSubstr("a has the same key"));
  EXPECT_THAT(error("nodes: {{a: short}}"), HasSubstr("40 characters"));
  EXPECT_THAT(error("users: {{a: {{key: {}, role: node}}}}"),
              HasSubstr("is not one of viewer, user, operator"));
  EXPECT_THAT(error("users: {{root: {{key: {}, role: user}}}}"), HasSubstr("root is never the default"));
  EXPECT_EQ(error("users: {{root: {{key: {}, role: user, runAs: root}}}}"), "(accepted)");
}

TEST_F(SettingsFile, TheCliAsksBeforeDrillsUnlessToldNotTo) {
  EXPECT_TRUE(load_cli_settings(holding(link)).value().confirm_drills);
  EXPECT_FALSE(load_cli_settings(holding(link + "confirmDrills: off")).value().confirm_drills);
}

std::string yaml_error(const std::string& text) {
  return error_of(read_yaml(text, "f", [](const auto& /*documents*/) {}));
}

TEST(YamlFile, RefusesInputPastItsLimits) {
  std::string many = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 40; ++level)
    many += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  EXPECT_THAT(yaml_error(many), HasSubstr("over the limit of 100000 values"));
  EXPECT_THAT(yaml_error("[&a " + std::string(900'000, 'x') + ", *a, *a, *a, *a]"), HasSubstr("4 MiB"));
  EXPECT_THAT(yaml_error(std::string(largest_yaml_bytes + 1, '#')), HasSubstr("over the limit of 1 MiB"));
  EXPECT_THAT(yaml_error(std::string(100, '[') + std::string(100, ']')), HasSubstr("nested"));
  EXPECT_THAT(yaml_error("&a [*a]"), HasSubstr("inside its own anchor"));
  EXPECT_THAT(yaml_error(","), HasSubstr("not valid YAML"));
}

TEST(YamlFile, OwnKeysWinOverMergedOnesAndEarlierMergesOverLater) {
  std::string seen;
  const auto read = read_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}", "f",
                              [&](const std::vector<Field>& documents) {
                                for (const char* key : {"x", "y", "z"}) seen += documents[0]["c"][key].text();
                              });
  EXPECT_TRUE(read);
  EXPECT_EQ(seen, "312");
}

}  // namespace
}  // namespace npuward
