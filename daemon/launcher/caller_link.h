#pragma once

#include <functional>

#include "daemon/wire/channel.h"
#include "recovery/launcher/events.h"

namespace npuward {

// Where `npuward run`, at any depth inside the replica, hands over its ranks and then waits for their end.
class CallerLink {
 public:
  CallerLink(EventLoop& loop, Fd listener, std::function<void(launcher::Event)> notify);

  // The caller's descriptor 0, 1 or 2 while there is a caller, else our own.
  [[nodiscard]] int standard_descriptor(int number) const;
  void answer(int status, const std::string& message);
  void hang_up();

 private:
  void accept();
  void on_message(std::string_view bytes, pid_t caller);

  EventLoop& loop_;
  Fd listener_;
  std::function<void(launcher::Event)> notify_;
  Subscription accepting_;
  std::shared_ptr<Channel> caller_;
  std::vector<Fd> standard_;
};

}  // namespace npuward
