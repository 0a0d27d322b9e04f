#pragma once

#include <optional>
#include <string>

#include "daemon/io/process.h"
#include "recovery/launcher/events.h"

namespace npuward {

// The rendezvous stores of the generations that this launcher hosts.
//
// We listen on the next store's port ahead of time, so the controller can name it in an order, and ranks that
// connect early wait in the backlog instead of backing off. PyTorch's own TCPStore serves it, in a helper
// process.
class StoreHost {
 public:
  explicit StoreHost(std::string address) : address_(std::move(address)) {}

  // With `fixed_port`, every store uses that one.
  Result<launcher::PortsReserved> reserve(int fixed_port);
  Result<> renew(bool serve);
  Result<> start_helper(const RankCommand& command);
  // Takes note of a child's exit.
  void on_exit(pid_t pid, int wait_status);

  [[nodiscard]] pid_t helper_pid() const { return helper_ ? helper_->pid() : 0; }

 private:
  void pass_to_helper();

  std::string address_;
  int fixed_port_ = 0;
  Fd next_listener_;
  Fd next_command_port_;
  Fd listener_;
  Fd command_port_;
  std::optional<RankCommand> command_;
  std::optional<Process> helper_;
  Fd helper_socket_;
};

}  // namespace npuward
