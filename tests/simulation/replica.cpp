#include "tests/simulation/replica.h"

#include <algorithm>
#include <csignal>

namespace npuward::simulation {
namespace {

bool is_live_rank(const Rank& rank) {
  return rank->state != RankProcess::State::standby && rank->state != RankProcess::State::dead;
}

}  // namespace

Replica::Replica(Timeline& timeline, Duration skew, Training& training, std::string node,
                 const InstanceOrder& first_order, Links links)
    : training_(training),
      node_(std::move(node)),
      instance_(first_order.instance),
      chips_(first_order.launch.chips),
      links_(std::move(links)),
      host_(
          timeline, skew,
          [this](launcher::Action& action) {
            std::visit([this](auto& specific) { this->perform(specific); }, action);
          },
          instance_) {
  perform(launcher::RenewStore{true});
}

std::vector<Rank> Replica::ranks() const {
  std::vector<Rank> ranks;
  for (const auto& [key, rank] : processes_) {
    if (is_live_rank(rank)) ranks.push_back(rank);
  }
  return ranks;
}

std::size_t Replica::ranks_alive() const {
  return std::ranges::count_if(processes_, [](const auto& entry) { return is_live_rank(entry.second); });
}

void Replica::perform(InstanceStatus& status) const {
  forbid(status.phase == InstancePhase::stopped && ranks_alive() > 0, Rule::nothing_left_behind,
         "a replica is said to have stopped while a rank lives");
  links_.to_agent(std::move(status));
}

void Replica::kill_processes() {
  for (const auto& [key, rank] : processes_) training_.signal(rank, SIGKILL);
}

void Replica::perform(const launcher::StartCommand& start) {
  command_ = start.key;
  host_.after(10ms, [this, key = start.key] {
    if (command_ != key) return;
    notify(launcher::HandedOver{{.python = "python",
                                 .arguments = {"train.py"},
                                 .count = static_cast<int>(chips_.size()),
                                 .preload = {"torch"}}});
  });
}

void Replica::perform(const launcher::StartRank& start) {
  const auto deliver = [self = std::weak_ptr(self_)](launcher::Event event) {
    if (const auto replica = self.lock()) (*replica)->notify(std::move(event));
  };
  const launcher::Key key = start.key;
  processes_[key] =
      std::make_shared<RankProcess>(RankProcess{.say =
                                                    [deliver, key](rank::Report report) {
                                                      deliver(launcher::RankSaid{key, std::move(report)});
                                                    },
                                                .on_exit =
                                                    [deliver, key](launcher::ExitStatus status) {
                                                      deliver(launcher::Exited{key, std::move(status)});
                                                    },
                                                .node = node_,
                                                .instance = instance_,
                                                .pid = links_.new_number()});
  notify(launcher::Started{key, processes_[key]->pid});
}

void Replica::perform(const launcher::TellRank& tell) {
  if (!processes_.contains(tell.key)) return;
  host_.after(500us,
              [this, rank = processes_.at(tell.key), order = tell.order] { training_.tell(rank, order); });
}

void Replica::perform(const launcher::Signal& signal) {
  if (processes_.contains(signal.key)) training_.signal(processes_.at(signal.key), signal.number);
}

void Replica::perform(const launcher::Scan& /*scan*/) {
  launcher::Scanned scanned{.began = host_.now()};
  for (const Rank& rank : ranks()) {
    const bool handles =
        rank->state > RankProcess::State::starting && training_.script().on_sigterm != Script::OnSigterm::die;
    scanned.processes.push_back({.pid = rank->pid, .program = "python", .handles_sigterm = handles});
  }
  notify(std::move(scanned));
}

void Replica::perform(const launcher::Sweep& sweep) {
  command_.reset();
  std::erase_if(processes_,
                [](const auto& entry) { return entry.second->state == RankProcess::State::dead; });
  bool any_left = false;
  for (const auto& [key, rank] : processes_) {
    if (std::ranges::find(sweep.keep, key) != sweep.keep.end()) continue;
    training_.signal(rank, SIGKILL);
    any_left = true;
  }
  if (!any_left) return notify(launcher::Swept{});
  host_.after(50ms, [this, sweep] { perform(sweep); });
}

void Replica::perform(const launcher::RenewStore& renew) {
  if (renew.serve) notify(launcher::PortsReserved{links_.new_number(), links_.new_number()});
}

void Replica::perform(const launcher::AnswerCaller& answer) {
  host_.after(2ms, [this, key = command_, status = answer.status] {
    if (!key || std::exchange(command_, std::nullopt) != key) return;
    notify(launcher::Exited{
        *key, launcher::ExitStatus{.code = status, .text = "exit status " + std::to_string(status)}});
  });
}

void Replica::perform(const launcher::Exit& /*exit*/) { host_.after(1ms, links_.on_exit); }

}  // namespace npuward::simulation
