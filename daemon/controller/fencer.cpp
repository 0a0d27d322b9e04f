#include "daemon/controller/fencer.h"

namespace npuward {

void Fencer::run(const controller::RunFenceCommand& fence, std::function<void(controller::FenceEnded)> done) {
  // As variables, so that what a node calls itself never becomes shell text.
  std::vector<std::string> arguments{"NPUWARD_NODE=" + fence.node, "NPUWARD_NODE_ADDRESS=" + fence.address,
                                     shell};
  std::ranges::move(shell_arguments(settings_.directory, settings_.command), std::back_inserter(arguments));
  runner_.run(std::move(arguments), settings_.timeout,
              [node = fence.node, done = std::move(done)](const ToolOutcome& outcome) {
                done({node, outcome.end == ToolOutcome::End::succeeded ? "" : outcome.detail});
              });
}

}  // namespace npuward
