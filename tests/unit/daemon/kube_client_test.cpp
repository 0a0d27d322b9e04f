// The Live tests need a server: tests/e2e/test_kube_client.py starts one, and runs them.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "daemon/io/files.h"
#include "daemon/kube/cache.h"
#include "daemon/kube/calls.h"
#include "daemon/kube/record_secrets.h"
#include "recovery/kube/node_marks.h"

namespace npuward::kube {
namespace {

using testing::HasSubstr;

TEST(KubeDecode, ReadsNullsAsAbsentAndSkipsWhatItDoesNotKnow) {
  const auto pod = decode<Pod>(R"({"metadata":{"name":"a","namespace":"b","deletionTimestamp":null},
      "spec":{"nodeName":"n","volumes":[null]},"status":{"podIP":"192.0.2.1"}})");
  ASSERT_TRUE(pod) << pod.error();
  EXPECT_EQ(pod->metadata.key(), "b/a");
  EXPECT_EQ(pod->status.pod_i_p, "192.0.2.1");
  EXPECT_FALSE(decode<Pod>("<html>"));
}

TEST(KubeClient, NamesWhatIsWrongWithItsCredentials) {
  EventLoop loop;
  EXPECT_THAT(Client::open(loop, {.server = "http://127.0.0.1:1"}).error(), HasSubstr("https://HOST"));
  EXPECT_THAT(Client::open(loop, {.server = "https://[::1]:1/", .ca_file = "/dev/null"}).error(),
              HasSubstr("no certificate authority in /dev/null"));
}

class Live : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("TEST_SERVER") == nullptr) GTEST_SKIP() << "run by tests/e2e/test_kube_client.py";
    credentials = {std::getenv("TEST_SERVER"), std::getenv("TEST_CA_FILE"), std::getenv("TEST_TOKEN_FILE")};
    client = Client::open(loop, credentials).value();
  }

  void run_until(const std::function<bool()>& condition) {
    for (const Time deadline = loop.now() + 120s; !condition();) {
      ASSERT_LT(loop.now(), deadline);
      const Subscription turn = loop.after(2ms, [this] { loop.stop(); });
      loop.run();
    }
  }

  Response call(Call request) {
    std::optional<Response> answer;
    const Subscription sent =
        client->send(std::move(request), [&](Response got) { answer = std::move(got); });
    run_until([&] { return answer.has_value(); });
    return answer.value_or(Response{});
  }

  static Call create(const std::string& name, const std::string& label = "none") {
    return {Verb::create, maps,
            fmt::format(R"({{"metadata":{{"name":"{}","labels":{{"set":"{}"}}}}}})", name, label)};
  }

  static constexpr const char* maps = "/api/v1/namespaces/default/configmaps";
  EventLoop loop;
  KubeCredentials credentials;
  std::unique_ptr<Client> client;
};

TEST_F(Live, ApiServerRefusesAWriteOverAChangedObject) {
  const Response made = call(create("swap"));
  ASSERT_TRUE(made.ok()) << made.problem;
  EXPECT_TRUE(call(create("swap")).conflict());
  const std::string large(900000, 'x');
  const Call change{Verb::merge_patch, maps + std::string("/swap"),
                    fmt::format(R"({{"metadata":{{"resourceVersion":"{}"}},"data":{{"a":"{}"}}}})",
                                decode<DataObject>(made.body)->metadata.resource_version, large)};
  EXPECT_EQ(decode<DataObject>(call(change).body)->data["a"], large);
  EXPECT_THAT(call(change).problem, HasSubstr("the object has been modified"));
  EXPECT_TRUE(call({Verb::remove, change.path}).ok());
  EXPECT_TRUE(call({.path = change.path}).not_found());
}

TEST_F(Live, ApiServerIsListedInPagesAndThenWatched) {
  int made = 0;
  for (int index = 0; index < 260; ++index)
    client->send_detached(create("map" + std::to_string(index), "many"), [&](const Response&) { ++made; });
  run_until([&] { return made == 260; });
  int changes = 0;
  const Cache<DataObject> cache(loop, *client, maps + std::string("?labelSelector=set%3Dmany"),
                                {[&](const std::string&, const DataObject*) { ++changes; }});
  run_until([&] { return cache.is_current(); });
  EXPECT_EQ(cache.objects().size(), 260);
  call(create("late", "many"));
  call({Verb::remove, maps + std::string("/map7")});
  run_until([&] { return changes == 262; });
  EXPECT_NE(cache.find("default/late"), nullptr);
  EXPECT_EQ(cache.find("default/map7"), nullptr);
}

TEST_F(Live, ApiServerHasNothingOfAKindThatIsNotInstalled) {
  const Cache<RawObject> cache(loop, *client, "/apis/example.com/v1/things", {[](auto&&...) {}});
  run_until([&] { return cache.is_current(); });
  EXPECT_TRUE(cache.objects().empty());
}

TEST_F(Live, ApiServerGetsTheTokenThatIsInTheFileNow) {
  const std::string good = read_file(credentials.token_file).value();
  credentials.token_file += ".rotating";
  ASSERT_TRUE(replace_file(credentials.token_file, "expired"));
  client = Client::open(loop, credentials).value();
  EXPECT_EQ(call({.path = maps}).status, 401);
  ASSERT_TRUE(replace_file(credentials.token_file, good + "\r\n"));
  EXPECT_TRUE(call({.path = maps}).ok());
}

TEST_F(Live, ApiServerIsNotTrustedOnAnotherAuthoritysWord) {
  credentials.ca_file = std::getenv("TEST_OTHER_CA_FILE");
  client = Client::open(loop, credentials).value();
  EXPECT_THAT(call({.path = maps}).problem, HasSubstr("its certificate is not trusted"));
}

TEST_F(Live, ApiServerKeepsRecordsAndTellsARivalFromALabel) {
  using Swap = RecordSecrets::Swap;
  const KubeSettings settings{.name_space = "default"};
  const auto write = [&](RecordSecrets& records, const std::string& text) {
    std::optional<Result<Swap>> outcome;
    records.write("node/a b", {1, text}, [&](Result<Swap> swap) { outcome = std::move(swap); });
    run_until([&] { return outcome.has_value(); });
    return outcome.value_or(fail("no outcome"));
  };
  RecordSecrets deposed(*client, settings, 1);
  RecordSecrets leader(*client, settings, 2);
  EXPECT_EQ(write(deposed, "first"), Swap::done);
  std::string loaded;
  leader.load([&](auto all) { loaded = all.value().at("node/a b").text; });
  run_until([&] { return loaded == "first"; });

  const std::string secrets = "/api/v1/namespaces/default/secrets";
  const std::string name = decode_page(call({.path = secrets}).body).value().items.at(0).metadata.name;
  call({Verb::merge_patch, secrets + '/' + name, R"({"metadata":{"labels":{"backup":"done"}}})"});
  EXPECT_FALSE(write(leader, "second"));
  EXPECT_EQ(write(leader, "second"), Swap::done);
  EXPECT_EQ(write(deposed, "late"), Swap::conflict);
  EXPECT_THAT(write(leader, std::string(1100000, 'x')).error(), HasSubstr("1048576"));
}

TEST_F(Live, ApiServerLosesOnlyOurCondition) {
  const Call made{Verb::create, "/api/v1/nodes",
                  R"({"metadata":{"name":"n"},"status":{"conditions":[{"type":"Theirs","status":"True"}]}})"};
  const Node before = decode<Node>(call(made).body).value();
  const Condition ours{condition_type, "False", "SubHealthy", "hot"};
  const Node marked = decode<Node>(call(condition_call(before, ours, loop.now())).body).value();
  EXPECT_EQ(marks_on(marked).condition, ours);
  EXPECT_TRUE(call(taints_call(before, {})).conflict());
  EXPECT_EQ(decode<Node>(call(condition_call(marked, {}, loop.now())).body).value().status, before.status);
}

TEST_F(Live, ScriptedServerIsNotTrustedUnderAnotherName) {
  credentials.server.replace(credentials.server.find("127.0.0.1"), 9, "localhost");
  client = Client::open(loop, credentials).value();
  Response response;
  // One of the name's addresses may have no server.
  while ((response = call({.path = "/fine"})).problem.ends_with("refused")) continue;
  EXPECT_THAT(response.problem, HasSubstr("hostname mismatch"));
}

TEST_F(Live, ScriptedServerIsAskedAgainWhenItSays) {
  const Time began = loop.now();
  EXPECT_TRUE(call({.path = "/busy-once"}).ok());
  EXPECT_GE(loop.now() - began, 1s);
  client = Client::open(loop, credentials, {.retries = 1}).value();
  EXPECT_EQ(call({.path = "/busy"}).status, 429);
}

TEST_F(Live, ScriptedServerThatBreaksOffOrStallsGivesNoAnswer) {
  EXPECT_EQ(call({.path = "/cut"}).status, 0);
  EXPECT_TRUE(call({.path = "/fine"}).ok());
  client = Client::open(loop, credentials, {.connections = 1, .waiting = 1, .timeout = 200ms}).value();
  std::vector<std::string> problems;
  for (int count = 0; count < 3; ++count)
    client->send_detached({.path = "/stall"}, [&](const Response& got) { problems.push_back(got.problem); });
  run_until([&] { return problems.size() == 3; });
  EXPECT_THAT(problems, testing::ElementsAre(HasSubstr("too many calls"), HasSubstr("no answer in 200 ms"),
                                             HasSubstr("no answer in 200 ms")));
}

TEST_F(Live, ScriptedServerWhoseVersionExpiresIsListedAgain) {
  std::vector<std::string> story;
  const Cache<DataObject> cache(loop, *client, "/things",
                                {[&](const std::string& key, const DataObject* now) {
                                  story.push_back((now == nullptr ? "-" : "+") + key);
                                }});
  run_until([&] { return story.size() == 4; });
  EXPECT_THAT(story, testing::ElementsAre("+kept", "+lost", "-lost", "+found"));
}

}  // namespace
}  // namespace npuward::kube
