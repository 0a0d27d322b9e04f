#include "daemon/kube/client.h"

#include <fmt/core.h>

#include <cstdlib>
#include <deque>
#include <list>

#include "config/text.h"
#include "daemon/io/files.h"
#include "daemon/kube/connection.h"
#include "daemon/kube/decode.h"

namespace npuward::kube {
namespace {

constexpr std::size_t answer_size_limit = std::size_t{256} << 20;
constexpr int longest_retry_after_seconds = 30;

Result<std::string> server_of(const KubeCredentials& credentials) {
  if (!credentials.server.empty()) return credentials.server;
  const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
  const char* port = std::getenv("KUBERNETES_SERVICE_PORT");
  if (host == nullptr || port == nullptr)
    return fail("no API server is set, and this is not a pod: KUBERNETES_SERVICE_HOST is not set either");
  const bool is_ipv6 = std::string_view(host).find(':') != std::string_view::npos;
  return is_ipv6 ? fmt::format("https://[{}]:{}", host, port) : fmt::format("https://{}:{}", host, port);
}

Result<std::string> read_token(const std::filesystem::path& file) {
  return read_file(file).and_then([&](const std::string& text) -> Result<std::string> {
    const std::string token(without_outer_spaces(text));
    if (token.empty() || token.find_first_of(" \r\n") != std::string::npos)
      return fail(file.string() + " must hold one token and nothing else");
    return token;
  });
}

std::string request_text(const Call& call, const Origin& origin, const std::string& token) {
  constexpr std::array methods{"GET", "POST", "PUT", "PATCH", "PATCH", "DELETE"};
  const char* type = call.verb == Verb::merge_patch       ? "merge-patch+json"
                     : call.verb == Verb::strategic_patch ? "strategic-merge-patch+json"
                                                          : "json";
  return fmt::format(
      "{} {} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\nUser-Agent: npuward\r\n"
      "Accept: application/json\r\nContent-Type: application/{}\r\nContent-Length: {}\r\n\r\n{}",
      methods.at(static_cast<std::size_t>(call.verb)), call.path, origin.authority, token, type,
      call.body.size(), call.body);
}

class HttpsClient final : public Client {
 public:
  HttpsClient(EventLoop& loop, Origin origin, std::filesystem::path token_file, std::string token,
              const Limits& limits)
      : loop_(loop),
        origin_(std::move(origin)),
        token_file_(std::move(token_file)),
        token_(std::move(token)),
        limits_(limits),
        resolver_(loop) {
    for (std::size_t count = 0; count < limits.connections; ++count)
      idle_.push_back(&connections_.emplace_back(loop_, resolver_, origin_));
  }

  Subscription send(Call call, std::function<void(Response)> done) override {
    auto pending = std::make_shared<Pending>(Pending{std::move(call), std::move(done), limits_.retries});
    enqueue(pending);
    return pending;
  }

  void send_detached(Call call, std::function<void(Response)> done) override {
    const auto place = detached_.emplace(detached_.end());
    *place = send(std::move(call), [this, place, done = std::move(done)](Response response) {
      detached_.erase(place);
      done(std::move(response));
    });
  }

  Subscription stream(const std::string& path, Duration timeout,
                      std::function<void(std::string_view)> on_line,
                      std::function<void(Response)> on_end) override {
    auto connection = std::make_shared<Connection>(loop_, resolver_, origin_);
    const auto on_progress = [this, alive = std::weak_ptr(connection), on_line, on_end,
                              rest = std::make_shared<std::string>()](const Progress& progress) {
      *rest += progress.data;
      std::size_t start = 0;
      for (std::size_t end = 0;
           progress.status == 200 && (end = rest->find('\n', start)) != std::string::npos; start = end + 1) {
        on_line(std::string_view(*rest).substr(start, end - start));
        if (alive.expired()) return;
      }
      rest->erase(0, start);
      if (progress.ended) return on_end(response_of(progress, *rest));
      if (rest->size() > answer_size_limit) on_end(unanswered("a line of its answer is too long"));
    };
    connection->exchange(request_text({.path = path}, origin_, current_token()), timeout, on_progress);
    return connection;
  }

 private:
  struct Pending {
    Call call;
    std::function<void(Response)> done;
    int retries_left = 0;
    std::string token;
    std::string body;
    Subscription timer;
  };

  // The last good one serves while the file is being replaced.
  const std::string& current_token() { return token_ = read_token(token_file_).value_or(token_); }

  [[nodiscard]] Response unanswered(const std::string& why) const {
    return {.problem = fmt::format("no answer from the Kubernetes API at {}: {}", origin_.authority, why)};
  }

  [[nodiscard]] Response response_of(const Progress& last, std::string body) const {
    if (!last.problem.empty()) return unanswered(last.problem);
    Response response{last.status, std::move(body)};
    if (!response.ok()) response.problem = fmt::format("{} ({})", message_in(response.body), last.status);
    return response;
  }

  void enqueue(const std::shared_ptr<Pending>& pending) {
    if (waiting_.size() >= limits_.waiting) {
      pending->timer = loop_.after({}, [this, weak = std::weak_ptr(pending)] {
        weak.lock()->done(unanswered("too many calls are waiting"));
      });
      return;
    }
    waiting_.push_back(pending);
    dispatch();
  }

  void dispatch() {
    while (!idle_.empty() && !waiting_.empty()) {
      const auto pending = waiting_.front().lock();
      waiting_.pop_front();
      if (!pending) continue;
      Connection* connection = idle_.back();
      idle_.pop_back();
      pending->token = current_token();
      connection->exchange(request_text(pending->call, origin_, pending->token), limits_.timeout,
                           [this, connection, weak = std::weak_ptr(pending)](const Progress& progress) {
                             gather(connection, weak.lock(), progress);
                           });
    }
  }

  void gather(Connection* connection, const std::shared_ptr<Pending>& pending, const Progress& progress) {
    if (pending && pending->body.size() <= answer_size_limit) pending->body += progress.data;
    if (!progress.ended) return;
    idle_.push_back(connection);
    dispatch();
    if (!pending) return;
    std::string body = std::exchange(pending->body, {});
    if (body.size() > answer_size_limit) return pending->done(unanswered("its answer is too large"));
    const bool is_busy =
        (progress.status == 429 || progress.status >= 500) && progress.retry_after_seconds > 0;
    const bool token_was_old = progress.status == 401 && pending->token != current_token();
    if ((!is_busy && !token_was_old) || pending->retries_left-- == 0)
      return pending->done(response_of(progress, std::move(body)));
    pending->timer = loop_.after(1s * std::min(progress.retry_after_seconds, longest_retry_after_seconds),
                                 [this, weak = std::weak_ptr(pending)] { enqueue(weak.lock()); });
  }

  EventLoop& loop_;
  Origin origin_;
  std::filesystem::path token_file_;
  std::string token_;
  Limits limits_;
  Worker resolver_;
  std::list<Connection> connections_;
  std::vector<Connection*> idle_;  // The last one used is the likeliest to be open.
  std::deque<std::weak_ptr<Pending>> waiting_;
  std::list<Subscription> detached_;
};

}  // namespace

Result<std::unique_ptr<Client>> Client::open(EventLoop& loop, const KubeCredentials& credentials,
                                             const Limits& limits) {
  auto origin = server_of(credentials).and_then([&](const auto& url) {
    return Origin::from(url, credentials.ca_file);
  });
  if (!origin) return fail(origin.error());
  auto token = read_token(credentials.token_file);
  if (!token) return fail(token.error());
  return std::make_unique<HttpsClient>(loop, std::move(*origin), credentials.token_file, std::move(*token),
                                       limits);
}

Result<std::unique_ptr<Client>> Client::open(EventLoop& loop, const KubeCredentials& credentials) {
  return open(loop, credentials, Limits{});
}

}  // namespace npuward::kube
