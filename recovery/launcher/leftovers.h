#pragma once

#include <set>

#include "recovery/launcher/events.h"

namespace npuward::launcher {

// What a dead rank had started. A daemon among them could hold its chip, so they go before it is replaced.
class Leftovers {
 public:
  explicit Leftovers(Context& context) : context_(context) {}

  void on_rank_exit() { last_exit_ = context_.now; }
  void on(const Exited& exited);
  void on(const Scanned& scanned);
  // Kills them. True once a scan has shown that none is left.
  bool clear(Key rank);
  // Only a scan that began after this tells anything.
  [[nodiscard]] Time last_exit() const { return last_exit_; }

 private:
  Context& context_;
  Time last_exit_;
  Scanned scanned_;
  std::set<Key> dying_;
};

}  // namespace npuward::launcher
