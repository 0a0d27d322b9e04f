#include "daemon/controller/fencer.h"

namespace npuward {
namespace {

constexpr std::size_t last_words_limit = 200;

std::string problem_of(const ToolOutcome& outcome) {
  if (outcome.end == ToolOutcome::End::succeeded) return "";
  std::string_view said = outcome.errors.empty() ? outcome.output : outcome.errors;
  said = said.substr(0, said.find_last_not_of("\r\n") + 1);
  said = said.substr(said.rfind('\n') + 1).substr(0, last_words_limit);
  return said.empty() ? outcome.detail : outcome.detail + ": " + std::string(said);
}

}  // namespace

void Fencer::run(const controller::RunFenceCommand& fence, std::function<void(controller::FenceEnded)> done) {
  // As variables, so that what a node calls itself never becomes shell text.
  std::vector<std::string> arguments{"NPUWARD_NODE=" + fence.node, "NPUWARD_NODE_ADDRESS=" + fence.address,
                                     shell};
  std::ranges::move(shell_arguments(settings_.directory, settings_.command), std::back_inserter(arguments));
  runner_.run(std::move(arguments), settings_.timeout,
              [node = fence.node, done = std::move(done)](const ToolOutcome& outcome) {
                done({node, problem_of(outcome)});
              });
}

}  // namespace npuward
