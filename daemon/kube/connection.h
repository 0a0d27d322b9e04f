#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "daemon/io/event_loop.h"
#include "daemon/io/worker.h"

struct ssl_ctx_st;  // NOLINT(readability-identifier-naming)

namespace npuward::kube {

// An HTTPS server, and the one authority that may vouch for it.
struct Origin {
  static Result<Origin> from(const std::string& url, const std::filesystem::path& ca_file);

  std::string authority;  // "host:port", as in the URL.
  std::string host;
  std::string port;
  std::shared_ptr<ssl_ctx_st> tls;
};

// What has come of an answer since the last call.
struct Progress {
  int status = 0;
  int retry_after_seconds = 0;
  std::string data;
  bool ended = false;
  std::string problem;  // Why it ended early.
};

// HTTP/1.1 over verified TLS, one exchange at a time. It may be destroyed from inside its callback.
class Connection {
 public:
  Connection(EventLoop& loop, Worker& resolver, const Origin& origin);
  ~Connection();

  // It connects first if it has to. The callback is never called from inside this.
  void exchange(std::string request, Duration timeout, std::function<void(Progress)> on_progress);

 private:
  class Link;
  std::shared_ptr<Link> link_;
};

}  // namespace npuward::kube
