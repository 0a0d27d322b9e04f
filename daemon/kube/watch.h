#pragma once

#include "daemon/kube/client.h"
#include "daemon/kube/decode.h"

namespace npuward::kube {

// Reads all of a collection, page by page. The path may have a query.
[[nodiscard]] Subscription list(Client& client, const std::string& path,
                                std::function<void(const Response& last, Page all)> done);

void log_unreadable(const std::string& key, const std::string& problem);

// Follows a collection: lists it, watches it from there, and lists it again when its version has expired.
// A collection that does not exist, such as that of a kind that is not installed, is empty until it does.
class Watch {
 public:
  struct Outlets {
    std::function<void(std::vector<RawObject>)> on_list;
    std::function<void(RawObject, bool deleted)> on_event;
  };
  // "/api/v1/pods?labelSelector=app". It must not be destroyed from inside its outlets.
  Watch(EventLoop& loop, Client& client, std::string path, Outlets outlets);

  // False until the first list has come, and while the API cannot be reached.
  [[nodiscard]] bool is_current() const { return is_current_; }

 private:
  void resume();
  void listed(const Response& last, Page all);
  void receive(std::string_view line);
  void back_off(const std::string& problem);

  EventLoop& loop_;
  Client& client_;
  std::string path_;
  Outlets outlets_;
  std::string version_;  // Empty: it needs a list.
  bool is_current_ = false;
  int failures_ = 0;
  Subscription step_;
};

}  // namespace npuward::kube
