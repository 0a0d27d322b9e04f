// The controller's socket, with peers that the test plays.

#include "daemon/controller/server.h"

#include <gmock/gmock.h>

#include <thread>

#include "config/identity.h"
#include "daemon/wire/client.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"
#include "daemon/wire/token.h"

namespace npuward {
namespace {

using testing::HasSubstr;

KeyPair keys_of(const std::string& name) { return derive_keys(name, "test"); }

std::string report(int sequence, NodeReport content = {.address = "host"}) {
  content.stamp = {1, sequence};
  return encode(FromAgent(std::move(content)));
}

class Serving : public testing::Test {
 protected:
  Serving() {
    for (const Principal& principal : {Principal{"boss", Access::cluster_operator},
                                       {"ann", Access::user},
                                       {"a", Access::node},
                                       {"b", Access::node},
                                       {"token", Access::token}})
      settings_.principals[keys_of(principal.name).public_key] = principal;
    service_.emplace(
        loop_, Store::open(":memory:").value(),
        controller::Core::Start{.node_timeout = 1h, .nodes = {"a", "b"}, .principals = settings_.principals},
        ControllerService::Outlets{
            .to_node = [this](const std::string& node,
                              const ToAgent& order) { server_->send_to_node(node, order); },
            .on_history = [](const controller::AppendHistory&) {},
            .on_node_change = [](const controller::NodeChanged&) {},
            .on_key_change = [this](const controller::KeyRecord& key) { server_->learn(key); }});
    server_.emplace(loop_, settings_, keys_of("controller").secret_key, *service_);
    endpoint_ = endpoint_at("127.0.0.1", port_of(server_->endpoint()));
    thread_ = std::thread([this] { loop_.run(); });
  }
  ~Serving() override {
    loop_.post([this] { loop_.stop(); });
    thread_.join();
  }

  Client client(const std::string& name) {
    return Client::connect_as(keys_of(name), endpoint_, keys_of("controller").public_key).value();
  }
  Dealer dial(const std::string& name) {
    Dealer dealer =
        dial_as(context_, keys_of(name), endpoint_, keys_of("controller").public_key, true).value();
    dealer.socket.set(zmq::sockopt::rcvtimeo, 60'000);
    return dealer;
  }
  static void send(Dealer& dealer, const std::string& bytes) { dealer.socket.send(zmq::buffer(bytes)); }
  // Skips orders, and answers that are no refusals.
  static std::string next_refusal(Dealer& dealer) {
    for (zmq::message_t frame; dealer.socket.recv(frame);) {
      const auto reply = decode<NumberedReply>(frame.to_string_view());
      if (const auto* refused = reply ? std::get_if<Refused>(&reply->reply) : nullptr) return refused->reason;
    }
    return "(none)";
  }
  // Once the controller has dealt with all that the node has sent.
  NodeView view_after(Dealer& node, const std::string& name) {
    send(node, "unreadable");
    EXPECT_THAT(next_refusal(node), HasSubstr("key of a node"));
    return client("boss").ask(ListNodes{name}, 1min).value().nodes.at(0);
  }

 private:
  ControllerSettings settings_{.listen = "tcp://127.0.0.1:*"};
  EventLoop loop_;
  std::optional<ControllerService> service_;
  std::optional<Server> server_;
  std::string endpoint_;
  std::thread thread_;
  zmq::context_t context_;
};

TEST_F(Serving, AnAgentSpeaksOnlyForItsOwnNode) {
  Dealer node = dial("a");
  send(node, report(1, {.address = "host", .labels = {{"", "b"}, {"name", "b"}}}));
  EXPECT_EQ(view_after(node, "a").address, "host");
  EXPECT_FALSE(view_after(node, "b").last_heard);
  EXPECT_THAT(client("a").ask(ListJobs{}, 1min).error(), HasSubstr("key of a node"));
}

TEST_F(Serving, AnAbsurdReportIsDropped) {
  Dealer node = dial("a");
  send(node, report(1));
  send(node, report(2, {.address = "big", .labels = {{"x", std::string(300'000, 'x')}}}));
  send(node, report(3, {.address = "x; true"}));
  EXPECT_EQ(view_after(node, "a").address, "host");
}

TEST_F(Serving, RevocationHoldsOnConnectionsThatAreOpen) {
  Client ann = client("ann");
  Dealer node = dial("a");
  send(node, report(1));
  ASSERT_EQ(view_after(node, "a").address, "host");
  ASSERT_TRUE(ann.ask(ListJobs{}, 1min));
  ASSERT_TRUE(client("boss").ask(RevokeKeys{Holder::user, "ann"}, 1min));
  ASSERT_TRUE(client("boss").ask(RevokeKeys{Holder::node, "a"}, 1min));
  send(node, report(2, {.address = "later"}));
  EXPECT_EQ(ann.ask(ListJobs{}, 1min).error(), "this key is revoked");
  EXPECT_EQ(client("ann").ask(ListJobs{}, 1min).error(), key_not_accepted);
  EXPECT_EQ(client("a").ask(ListJobs{}, 1min).error(), key_not_accepted);
  EXPECT_EQ(client("boss").ask(ListNodes{"a"}, 1min).value().nodes.at(0).address, "host");
}

TEST_F(Serving, ATokenCanOnlyEnrol) {
  Client token = client("token");
  EXPECT_THAT(token.ask(ListNodes{}, 1min).error(), HasSubstr("nothing but enrol"));
  EXPECT_THAT(token.ask(Enrol{std::string(5000, 'k')}, 1min).error(), HasSubstr("too large"));
  EXPECT_EQ(client("c").ask(ListJobs{}, 1min).error(), key_not_accepted);
  ASSERT_TRUE(token.ask(Enrol{keys_of("c").public_key, "c"}, 1min));
  Dealer node = dial("c");
  send(node, report(1));
  EXPECT_EQ(view_after(node, "c").address, "host");
}

TEST_F(Serving, AnotherVersionIsToldSoAndUnknownFieldsAreIgnored) {
  Dealer ann = dial("ann");
  const std::string request = encode(NumberedRequest{7, GetJob{{"p", "j"}}});
  send(ann, static_cast<char>(protocol_version + 1) + request.substr(1));
  EXPECT_THAT(next_refusal(ann), HasSubstr("version"));
  std::string renamed = request;
  send(ann, renamed.replace(request.find("getJob"), 6, "getFoo"));
  EXPECT_THAT(next_refusal(ann), HasSubstr("getFoo"));
  renamed = request;
  send(ann, renamed.replace(request.find("history"), 7, "mystery"));
  EXPECT_THAT(next_refusal(ann), HasSubstr("there is no job j"));
}

TEST_F(Serving, AFloodIsRefusedWhileOthersAreServed) {
  Dealer flood = dial("ann");
  const std::string request = encode(NumberedRequest{1, ListEvents{}});
  for (int sent = 0; sent < 900; ++sent) send(flood, request);
  EXPECT_TRUE(client("boss").ask(ListNodes{}, 1min));
  // Refusals, like answers, are dropped once too many go unread.
  std::string refusal;
  flood.socket.set(zmq::sockopt::rcvtimeo, 0);
  for (int round = 0; round < 1000 && refusal.find("share") == std::string::npos; ++round) {
    for (int sent = 0; sent < 500; ++sent) send(flood, request);
    refusal = next_refusal(flood);
  }
  EXPECT_THAT(refusal, HasSubstr("more than its share"));
  EXPECT_TRUE(client("boss").ask(ListNodes{}, 1min));
}

const Time noon = Time(12h);

// How many of the messages of a peer that always has one ready get through in ten seconds.
int passed(std::size_t bytes, std::size_t log_bytes) {
  Turnstile turnstile;
  int count = 0;
  for (Time now = noon; now < noon + 10s; ++count) {
    turnstile.push({.arrived = now});
    now = std::max(now, turnstile.next_turn());
    EXPECT_TRUE(turnstile.take(now));
    turnstile.charge(now, bytes, log_bytes);
  }
  return count;
}

TEST(Turnstile, PacesMessagesAndBytesButLetsLogsFlow) {
  constexpr std::size_t mebibyte = 1U << 20U;
  EXPECT_NEAR(passed(0, 0), 11 * 2000, 5);
  EXPECT_NEAR(passed(mebibyte, 0), 11 * 4, 2);
  EXPECT_NEAR(passed(mebibyte, mebibyte), 11 * 64, 25);
}

TEST(Turnstile, HoldsFewMessagesAndNoneForLong) {
  Turnstile turnstile;
  for (std::size_t count = 0; count <= Turnstile::most_waiting; ++count) turnstile.push({.arrived = noon});
  EXPECT_TRUE(turnstile.take_excess(noon));
  EXPECT_FALSE(turnstile.take_excess(noon));
  EXPECT_TRUE(turnstile.take_excess(noon + Turnstile::longest_wait));

  Turnstile heavy;
  for (int count = 0; count < 3; ++count)
    heavy.push({.bytes = std::string(message_size_limit, 'x'), .arrived = noon});
  EXPECT_TRUE(heavy.take_excess(noon));
  EXPECT_FALSE(heavy.take_excess(noon));
}

TEST(Turnstile, WaitsForAnswersButNotForEver) {
  Turnstile turnstile;
  std::int64_t question = 0;
  for (std::size_t count = 0; count < Turnstile::most_unanswered; ++count)
    question = turnstile.open_question(noon);
  turnstile.push({.arrived = noon});
  EXPECT_FALSE(turnstile.take(noon));
  EXPECT_LT(turnstile.next_turn(), noon + Turnstile::longest_wait);
  turnstile.close_question(question);
  EXPECT_TRUE(turnstile.take(noon));
}

TEST(Token, ReadsBackAndIsRefusedWhenCutShort) {
  const Token token{random_secret(), true, "tcp://[::1]:7000", keys_of("controller").public_key};
  const Token read = parse_token(" " + token.text() + "\r\n").value();
  EXPECT_EQ(std::tie(read.secret, read.is_for_user, read.endpoint, read.controller_key),
            std::tie(token.secret, token.is_for_user, token.endpoint, token.controller_key));
  for (std::size_t length = 0; length <= token.text().find('@') + 1; ++length)
    EXPECT_FALSE(parse_token(token.text().substr(0, length))) << length;
}

}  // namespace
}  // namespace npuward
