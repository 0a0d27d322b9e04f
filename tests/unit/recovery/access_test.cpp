#include "config/identity.h"
#include "tests/unit/recovery/scenario.h"

namespace npuward::simulation {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

const Principal boss{"boss", Access::cluster_operator, "boss"};
const Principal member{"ann", Access::user, "ann"};
const Principal outsider{"bob", Access::user, "bob"};
const Principal viewer{"ann", Access::viewer, "ann"};  // Being listed in a project gives a viewer nothing.
const Principal token{"t", Access::token};
const Principal node{"node-1", Access::node};

std::string key(char letter) { return {"k" + std::string(39, letter)}; }

class Keys : public Scenario {
 protected:
  void SetUp() override {
    settings.principals = {{key('1'), node}, {key('b'), boss}};
    start(2, 1);
    name = {job().spec.project, "job"};
    ask(EditProject{.name = name.project, .add_members = {member.name}});
    ask(AddToken{token.name, key('t'), {}, 1h});
  }

  Reply ask_as(const Principal& principal, const Request& request) {
    const auto reply = world().ask(request, principal);
    // The simulated agents answer no question that is passed on to them.
    world().run_until([&] { return reply->has_value(); }, 1s);
    return reply->value_or(Done{});
  }
  std::string refusal(const Principal& principal, const Request& request) {
    const Reply reply = ask_as(principal, request);
    const auto* refused = std::get_if<Refused>(&reply);
    return refused != nullptr ? refused->reason : "";
  }
  void restart() {
    world().stop_controller();
    world().start_controller();
    world().run_for(3s);
  }
  std::map<std::string, NodeState> node_states() {
    const auto list = std::get<NodeList>(ask(ListNodes{}));
    std::map<std::string, NodeState> states;
    for (const NodeView& view : list.nodes) states[view.name] = view.state;
    return states;
  }

  JobName name;
};

TEST_F(Keys, EveryRequestIsOpenToItsRolesAndNoOthers) {
  using Callers = std::vector<const Principal*>;
  const Callers users{&viewer, &outsider, &member, &boss};
  const Callers project{&member, &boss};
  const Callers operators{&boss};
  const std::vector<std::pair<Request, Callers>> table{{GetJob{name}, users},
                                                       {ListJobs{}, users},
                                                       {ListNodes{}, users},
                                                       {GetBreaker{}, users},
                                                       {ListProjects{}, users},
                                                       {ListEvents{}, users},
                                                       {SubmitJob{job().spec}, project},
                                                       {ReadLog{name, job().pods.front().instance}, project},
                                                       {GetRecording{name}, project},
                                                       {SetProcessRecovery{name}, project},
                                                       {SetSecret{name.project, "s", {{"k", "v"}}}, project},
                                                       {CancelJob{name}, project},
                                                       {InjectDrill{"node-2", LogicId{}, hot}, operators},
                                                       {HoldNode{"node-2"}, operators},
                                                       {ReleaseNode{"node-2"}, operators},
                                                       {ReleaseIsolation{"node-2"}, operators},
                                                       {LabelNode{"node-2"}, operators},
                                                       {FenceNode{"node-2"}, operators},
                                                       {ReportFaults{{{.node = "node-2"}}}, operators},
                                                       {SetBreaker{}, operators},
                                                       {EditProject{"p"}, operators},
                                                       {ListAudit{}, operators},
                                                       {ListKeys{}, operators},
                                                       {AddUser{key('u'), {Access::user, "u"}}, operators},
                                                       {AddToken{"t2", key('v')}, operators},
                                                       {RevokeKeys{Holder::user, "u"}, operators},
                                                       {RemoveNode{"node-2"}, operators},
                                                       {Enrol{key('n'), "new"}, {&token}}};
  const auto is_denial = testing::ContainsRegex(
      "needs the .* role|belongs to|not a member|may not change|cannot make requests|nothing but enrol|takes "
      "a token");
  std::set<std::size_t> covered;
  for (const auto& [request, allowed] : table) {
    covered.insert(request.index());
    for (const Principal* caller : {&node, &token, &viewer, &outsider, &member, &boss}) {
      const std::string answer = refusal(*caller, request);
      EXPECT_EQ(testing::Value(answer, is_denial), std::ranges::count(allowed, caller) == 0)
          << std::visit([](const auto& asked) { return asked.type; }, request) << " by "
          << name_of(caller->access) << ' ' << caller->name << ": " << answer;
    }
  }
  EXPECT_EQ(covered.size(), std::variant_size_v<Request>) << "a request is missing from the table";
}

TEST_F(Keys, ATokenCannotTakeANameOrAKeyThatIsInUse) {
  EXPECT_THAT(refusal(token, Enrol{key('n'), "node-1"}), HasSubstr("already a node"));
  EXPECT_THAT(refusal(token, Enrol{key('b'), "new"}), HasSubstr("already that of boss"));
  EXPECT_THAT(refusal(token, Enrol{key('n'), "new"}), IsEmpty());
  restart();
  EXPECT_THAT(refusal(token, Enrol{key('n'), "new"}), IsEmpty());
  EXPECT_THAT(refusal(token, Enrol{key('m'), "new"}), HasSubstr("already a node"));
  ask(RevokeKeys{Holder::node, "new"});
  EXPECT_THAT(refusal(token, Enrol{key('m'), "new"}), HasSubstr("already a node"));
  EXPECT_THAT(refusal(token, Enrol{key('n'), "newer"}), HasSubstr("revoked"));
}

TEST_F(Keys, NamesAreHarmlessInPathsAndShells) {
  for (const char* bad : {"../x", "..", "a/b", "-rf", "a b", "$(x)", "a;b", "a\nb"}) {
    EXPECT_THAT(refusal(token, Enrol{key('n'), bad}), HasSubstr("not a valid name"));
    EXPECT_THAT(refusal(boss, AddUser{key('n'), {Access::user, bad}}), HasSubstr("not a valid name"));
    EXPECT_THAT(refusal(boss, AddUser{key('n'), {Access::user, "u", bad}}), HasSubstr("not a valid name"));
    EXPECT_THAT(refusal(boss, SetSecret{"p", bad, {{"k", "v"}}}), HasSubstr("not a valid name"));
    EXPECT_THAT(refusal(boss, EditProject{bad}), HasSubstr("not a valid name"));
    EXPECT_THAT(refusal(boss, SubmitJob{{.name = bad}}), HasSubstr("not a valid name"));
    EXPECT_FALSE(check_address(bad));
  }
}

TEST_F(Keys, ATokenEndsWhenItExpiresOrIsUsedUp) {
  ask(AddToken{"once", key('o'), {.uses = 1}, 1h});
  ask(AddToken{"brief", key('p'), {}, 5s});
  EXPECT_THAT(refusal({"once", Access::token}, Enrol{key('m'), "a"}), IsEmpty());
  restart();
  EXPECT_THAT(refusal({"once", Access::token}, Enrol{key('n'), "b"}), HasSubstr("has been used"));
  world().run_for(5s);
  EXPECT_THAT(refusal({"brief", Access::token}, Enrol{key('n'), "b"}), HasSubstr("expired"));
}

TEST_F(Keys, ATokenDecidesWhatItsHolderBecomes) {
  ask(AddToken{"u", key('u'), {Access::viewer, "vi"}});
  EXPECT_THAT(refusal(token, Enrol{key('m')}), HasSubstr("for nodes"));
  EXPECT_THAT(refusal({"u", Access::token}, Enrol{key('m'), "a"}), HasSubstr("for a user"));
  EXPECT_THAT(refusal({"u", Access::token}, Enrol{key('m')}), IsEmpty());
  EXPECT_THAT(refusal({"u", Access::token}, Enrol{key('n')}), HasSubstr("has been used"));
  const KeyView enrolled = std::get<KeyList>(ask(ListKeys{Holder::user})).keys.back();
  EXPECT_EQ(enrolled.name, "vi");
  EXPECT_EQ(enrolled.access, Access::viewer);
  EXPECT_THAT(refusal(boss, AddUser{key('r'), {Access::user, "root"}}),
              HasSubstr("root is never the default"));
}

TEST_F(Keys, RevokingAnOperatorEndsTheTokensThatTheyMade) {
  ask_as(boss, AddToken{"back-door", key('d'), {Access::cluster_operator, "alias"}});
  EXPECT_THAT(refusal(boss, RevokeKeys{Holder::user, boss.name}), HasSubstr("yourself"));
  ask(RevokeKeys{Holder::user, boss.name});
  EXPECT_THAT(refusal({"back-door", Access::token}, Enrol{key('n')}), HasSubstr("revoked"));
}

TEST_F(Keys, ARevokedNodeIsSilentAndItsJobIsLeftAlone) {
  ASSERT_EQ(nodes(), std::vector<std::string>{"node-1"});
  const auto before = pids();
  ask(RevokeKeys{Holder::node, "node-1"});
  EXPECT_EQ(node_states().at("node-1"), NodeState::unknown);
  restart();
  const int step = training().step();
  world().run_for(60s);
  EXPECT_EQ(node_states().at("node-1"), NodeState::unknown);
  EXPECT_EQ(pids(), before);
  EXPECT_GT(training().step(), step);
  EXPECT_THAT(refusal(boss, RemoveNode{"node-1"}), HasSubstr("still have a replica"));
}

TEST_F(Keys, ARemovedNodeStaysAwayAndFreesItsName) {
  ask(HoldNode{"node-2"});
  ask(RemoveNode{"node-2"});
  world().run_for(3s);
  EXPECT_FALSE(node_states().contains("node-2"));
  restart();
  EXPECT_FALSE(node_states().contains("node-2"));
  EXPECT_THAT(refusal(token, Enrol{key('n'), "node-2"}), IsEmpty());
  world().run_for(3s);
  EXPECT_FALSE(std::get<NodeList>(ask(ListNodes{"node-2"})).nodes.at(0).hold);
}

TEST_F(Keys, AUserCannotSubmitWithoutEnd) {
  JobSpec spec = job().spec;
  spec.roles.front().replicas = 50;
  for (int number = 0; number < 1000; ++number) {
    spec.name = "job-" + std::to_string(number);
    world().ask(SubmitJob{spec}, member);
  }
  world().run_for(1s);
  spec.name = "more";
  EXPECT_THAT(refusal(member, SubmitJob{spec}), HasSubstr("1000 jobs"));
  EXPECT_THAT(refusal(boss, SubmitJob{spec}), IsEmpty());
}

}  // namespace
}  // namespace npuward::simulation
