#include "daemon/agent/prober.h"

#include <deque>

#include "daemon/agent/tool_runner.h"
#include "health/chip_tracker.h"

namespace npuward {
namespace {

constexpr int queries_at_once = 16;

}  // namespace

std::vector<std::string> about_chip(std::vector<std::string> command, const ChipHealth& chip, bool by_card) {
  command.insert(command.end(), {"-i", std::to_string(static_cast<int>(chip.card))});
  if (!by_card) command.insert(command.end(), {"-c", std::to_string(static_cast<int>(chip.chip))});
  return command;
}

bool is_addressed_by_card(const ChipHealth& chip) { return chip.name.find("950") != std::string::npos; }

// A reading has two rounds, each with one deadline: the table, and then all the queries that it calls for.
class Prober::Reading {
 public:
  Reading(EventLoop& loop, ProbeSettings settings, NodeHealth last_known)
      : loop_(loop),
        settings_(std::move(settings)),
        npu_smi_(loop, settings_.npu_smi),
        tracker_(std::move(last_known.chips)) {}

  void start(std::function<void(const NodeHealth&)> done) {
    done_ = std::move(done);
    if (!settings_.npu_smi.empty()) {
      npu_smi_.run({"info"}, settings_.timeout, [this](const ToolOutcome& outcome) { on_table(outcome); });
      return;
    }
    answer_later_ = loop_.after({}, [this] {
      finish(
          {.state = NodeState::healthy, .reason = "there is no npu-smi, so only processes are supervised"});
    });
  }

 private:
  struct Query {
    std::vector<std::string> arguments;
    std::function<void(std::string_view output)> on_answer;
  };

  void on_table(const ToolOutcome& outcome) {
    auto table = read_chip_table(outcome);
    if (!table) return finish(tracker_.unknown(std::move(table.error())));
    reading_ = {.table = std::move(*table)};
    if (tracker_.needs_mapping(reading_.table)) {
      waiting_.push_back({{"info", "-m"}, [this](std::string_view output) {
                            if (auto mapping = parse_chip_mapping(output))
                              reading_.mapping = std::move(*mapping);
                          }});
    }
    for (const TableChip& chip : tracker_.chips_to_query(reading_.table)) {
      waiting_.push_back({about_chip({"info", "-t", "health"}, chip.measured, chip.queried_by_card),
                          [this, address = chip.measured.address()](std::string_view output) {
                            if (auto codes = parse_error_codes(output))
                              reading_.codes[address] = std::move(*codes);
                          }});
    }
    queries_deadline_ = loop_.now() + settings_.timeout;
    advance_queries();
  }

  void advance_queries() {
    const Duration time_left = queries_deadline_ - loop_.now();
    if (time_left <= Duration::zero()) waiting_.clear();
    for (; !waiting_.empty() && running_ < queries_at_once; waiting_.pop_front()) {
      ++running_;
      npu_smi_.run(waiting_.front().arguments, time_left,
                   [this, on_answer = waiting_.front().on_answer](const ToolOutcome& outcome) {
                     --running_;
                     if (outcome.end == ToolOutcome::End::succeeded) on_answer(outcome.output);
                     advance_queries();
                   });
    }
    if (running_ == 0) finish(tracker_.judge(reading_));
  }

  void finish(const NodeHealth& health) { std::exchange(done_, nullptr)(health); }

  EventLoop& loop_;
  ProbeSettings settings_;
  ToolRunner npu_smi_;
  ChipTracker tracker_;
  std::function<void(const NodeHealth&)> done_;
  Subscription answer_later_;
  ChipReading reading_;
  std::deque<Query> waiting_;
  int running_ = 0;
  Time queries_deadline_;
};

Prober::Prober(EventLoop& loop, ProbeSettings settings, NodeHealth last_known)
    : reading_(std::make_unique<Reading>(loop, std::move(settings), std::move(last_known))) {}

Prober::~Prober() = default;

void Prober::read(std::function<void(const NodeHealth&)> done) { reading_->start(std::move(done)); }

NodeHealth read_health_once(const ProbeSettings& settings) {
  EventLoop loop;
  Prober prober(loop, settings, {});
  NodeHealth health;
  prober.read([&](const NodeHealth& reading) {
    health = reading;
    loop.stop();
  });
  loop.run();
  return health;
}

}  // namespace npuward
