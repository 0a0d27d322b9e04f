#include <gmock/gmock.h>

#include "cli/completion.h"
#include "cli/job_page.h"
#include "cli/report.h"
#include "config/yaml_file.h"

namespace npuward {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(Page, AlignsColumnsByTheirWidthOnScreen) {
  Page page(false);
  page.table({"NAME", "N", "NOTE"}, {{"训练任务", 10, ""}, {"a", 2, "two\nlines"}});
  EXPECT_EQ(page.text(),
            "NAME      N   NOTE\n"
            "训练任务  10  -\n"
            "a         2   two lines\n");
}

TEST(Page, ColourTakesNoWidth) {
  Page page(true);
  page.fields({{{"a", Tone::bad}, "x"}, {"long", "y"}, {"absent", ""}});
  EXPECT_EQ(page.text(), "\033[31ma:\033[0m     x\nlong:  y\n");
}

TEST(Page, PassesOnNoControlCharacters) {
  EXPECT_EQ(without_controls("\033[1;31mred\033[0m \033]0;title\a \xC2\x9B é\n"),
            "red \\x1b]0;title\\x07 \\x9b é\n");
  Page page(false);
  page.paragraph("10%\r90%\r\ndone\b\n", 2);
  EXPECT_EQ(page.text(), "  90%\n  done\\x08\n");
}

JobDetail moved_job() {
  const Incident incident{
      .number = 1,
      .cause = "chip 3 is hot",
      .evidence = "Traceback:\n  boom\033c\xFF\n",
      .strategy = "graceExit",
      .outcome = IncidentOutcome::recovered,
      .stages = {{"stop", 1500ms}, {"start", 20ms}},
      .stops = {
          {.rank = 4, .pid = 77, .node = "n1", .outcome = SaveOutcome::saved, .signal_to_exit = 1250ms}}};
  return {.summary = {.name = "on", .uuid = "80E20207", .state = JobState::running, .generation = 2},
          .pods = {{.node = "n2", .chips = {LogicId{0}, LogicId{1}, LogicId{2}, LogicId{5}}}},
          .incidents = {incident}};
}

TEST(JobPage, ExplainsAnIncident) {
  Page page(false);
  add_job(page, moved_job());
  EXPECT_THAT(page.text(), AllOf(HasSubstr("0-2,5"), HasSubstr("Incident 1: chip 3 is hot"),
                                 HasSubstr("stop 1.5 s, start 20 ms (1.52 s in all)"),
                                 HasSubstr("4     n1    77   saved    1.25 s"),
                                 HasSubstr("    Traceback:\n      boom\\x1bc")));
}

TEST(JobPage, KeepsTheFirstPodsAndTheNewestEventsAndSaysHowManyAreHidden) {
  JobDetail job = moved_job();
  job.pods = {{.node = "first"}, {.node = "second"}, {.node = "third"}};
  job.events = {{.message = "older"}, {.message = "newer"}};
  Page page(false);
  add_job(page, job, {.general = false, .incidents = false, .pod_limit = 1, .event_limit = 1});
  EXPECT_THAT(
      page.text(),
      AllOf(HasSubstr("first"), Not(HasSubstr("second")), HasSubstr("2 more: --pod-limit"),
            HasSubstr("newer"), Not(HasSubstr("older")), Not(HasSubstr("Incident")), Not(HasSubstr("UUID"))));
}

TEST(Completion, FollowsTheCommandTree) {
  Command root("tool", "");
  Command& command = root.subcommand("node", "Nodes").subcommand("drain", "Empty it");
  Format format = Format::table;
  add_format_flag(command, format);
  using testing::ElementsAre;
  EXPECT_THAT(completions(root, {""}), ElementsAre("node\tNodes"));
  EXPECT_THAT(completions(root, {"-q", "node", "d"}), ElementsAre("drain\tEmpty it"));
  EXPECT_THAT(completions(root, {"node", "drain", "--o"}), ElementsAre(testing::StartsWith("--output\t")));
  EXPECT_THAT(completions(root, {"node", "drain", "-o", "j"}), ElementsAre("json"));
  EXPECT_THAT(completions(root, {"node", "drain", "--output", "=", "y"}), ElementsAre("yaml"));
  EXPECT_THAT(completions(root, {"node", "drain", "-o", "json", ""}), ElementsAre());
}

TEST(JobData, IsFlatAndReadsBackInBothFormats) {
  for (const Format format : {Format::json, Format::yaml}) {
    const std::string text = as_data(format, moved_job());
    EXPECT_THAT(text, AllOf(HasSubstr(": \"on\""), HasSubstr(": \"80E20207\""), Not(HasSubstr("\033"))));
    const auto read = read_yaml(text, "report", [](const std::vector<Field>& documents) {
      const Field& job = documents.at(0);
      EXPECT_FALSE(job["summary"]);
      EXPECT_EQ(job["state"].text(), "Running");
      EXPECT_EQ(job["pods"].items().at(0)["node"].text(), "n2");
      const Field incident = job["incidents"].items().at(0);
      EXPECT_EQ(incident["stages"].items().at(1)["seconds"].duration(0s), 20ms);
      EXPECT_THAT(incident["evidence"].text(), HasSubstr("\n  boom\033c"));
    });
    EXPECT_TRUE(read) << read.error();
  }
}

struct Typed {
  std::string name;
  int count = 1;
  bool force = false;
};

// The count as the exit status, negated by --force; or the complaint.
std::string outcome_of(std::vector<std::string> arguments) {
  Command root("tool", "");
  Command& command = root.subcommand("stop", "");
  Typed& typed = command.runs(+[](const Typed& given) { return given.force ? -given.count : given.count; });
  command.argument("NAME", "", into(typed.name));
  command.option("-c,--count", "N", "", into(typed.count, 1, 9));
  command.toggle("--force", "", typed.force);
  try {
    return std::to_string(root.execute(std::move(arguments)));
  } catch (const CommandError& error) {
    EXPECT_EQ(error.status, exit_usage);
    return error.reason;
  }
}

TEST(CommandLine, FillsInOptionsInAnyOrder) {
  EXPECT_EQ(outcome_of({"stop", "a"}), "1");
  EXPECT_EQ(outcome_of({"stop", "--force", "a", "--count=3"}), "-3");
  EXPECT_EQ(outcome_of({"stop", "-c2", "a", "-c", "4"}), "4");
}

TEST(CommandLine, AComplaintPointsToTheMendAndTheRightHelp) {
  EXPECT_EQ(outcome_of({"stpo"}), "unknown command \"stpo\"; did you mean \"stop\"?\nSee `tool --help`.");
  EXPECT_EQ(outcome_of({"stop", "a", "--forse"}),
            "unknown option \"--forse\"; did you mean \"--force\"?\nSee `tool stop --help`.");
  EXPECT_THAT(outcome_of({"stop", "a", "-c", "10"}),
              HasSubstr("--count: \"10\" is out of range; use 1 to 9"));
  EXPECT_THAT(outcome_of({"stop"}), HasSubstr("NAME is required"));
  EXPECT_THAT(outcome_of({"stop", "a", "b"}), HasSubstr("unexpected argument \"b\""));
}

}  // namespace
}  // namespace npuward
