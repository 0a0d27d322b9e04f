#include "daemon/kube/connection.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <csignal>
#include <cstring>
#include <random>

#include "config/text.h"
#include "daemon/io/fd.h"

namespace npuward::kube {
namespace {

namespace http = boost::beast::http;

// Other callbacks get their turn between reads of this much.
constexpr std::size_t bytes_per_turn = 1 << 20;
// Sooner than servers and load balancers drop an idle connection.
constexpr Duration idle_limit = 30s;

std::string tls_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return reason == nullptr ? "it cannot be read" : reason;
}

// Runs on the resolver's thread. Choosing at random lets a retry reach another of a name's servers.
Result<Fd> begin_connecting(const std::string& host, const std::string& port) {
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), port.c_str(), &wanted, &found); error != 0)
    return fail(::gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);
  std::vector<const addrinfo*> addresses;
  for (; found != nullptr; found = found->ai_next) addresses.push_back(found);
  const addrinfo& address = *addresses.at(std::random_device()() % addresses.size());

  Fd socket(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // A watch is silent for minutes, so only probes show that its server has gone.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
  if (::connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS)
    return fail(std::strerror(errno));
  return socket;
}

}  // namespace

Result<Origin> Origin::from(const std::string& url, const std::filesystem::path& ca_file) {
  constexpr std::string_view scheme = "https://";
  Origin origin;
  if (url.starts_with(scheme))
    origin.authority = url.substr(scheme.size(), url.find_last_not_of('/') + 1 - scheme.size());
  const std::size_t colon = origin.authority.rfind(':');
  const bool has_port = colon != std::string::npos && !origin.authority.ends_with(']');
  origin.host = has_port ? origin.authority.substr(0, colon) : origin.authority;
  origin.port = has_port ? origin.authority.substr(colon + 1) : "443";
  if (origin.host.starts_with('[')) origin.host = origin.host.substr(1, origin.host.size() - 2);
  if (origin.host.empty() || origin.authority.find('/') != std::string::npos ||
      !parse_integer(origin.port, 1, 65535))
    return fail("the API server must be given as https://HOST[:PORT], not " + in_quotes(url));

  // OpenSSL writes with write(2), which raises it on a connection that the server has closed.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  origin.tls.reset(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(origin.tls.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(origin.tls.get(), SSL_VERIFY_PEER, nullptr);
  ERR_clear_error();
  if (SSL_CTX_load_verify_locations(origin.tls.get(), ca_file.c_str(), nullptr) != 1)
    return fail("no certificate authority in " + ca_file.string() + ": " + tls_error());
  return origin;
}

class Connection::Link : public std::enable_shared_from_this<Link> {
 public:
  Link(EventLoop& loop, Worker& resolver, const Origin& origin)
      : loop_(loop), resolver_(resolver), origin_(origin) {}

  void exchange(std::string request, Duration timeout, std::function<void(Progress)> on_progress) {
    outgoing_ = std::move(request);
    on_progress_ = std::move(on_progress);
    parser_.emplace();
    parser_->eager(true);
    // Whoever gathers the pieces limits them.
    parser_->body_limit(std::numeric_limits<std::int64_t>::max());
    timer_ = loop_.after(timeout, [this, timeout] { report("no answer in " + format_duration(timeout)); });
    if (tls_) return await(SSL_ERROR_WANT_WRITE);
    resolver_.run([host = origin_.host, port = origin_.port] { return begin_connecting(host, port); },
                  [weak = weak_from_this(), attempt = ++attempts_](Result<Fd> socket) {
                    const auto link = weak.lock();
                    if (link && link->attempts_ == attempt) link->begin_tls(std::move(socket));
                  });
  }

 private:
  void begin_tls(Result<Fd> socket) {
    if (!socket) return report(socket.error());
    socket_ = std::move(*socket);
    tls_.reset(SSL_new(origin_.tls.get()));
    SSL_set_fd(tls_.get(), socket_.get());
    SSL_set_connect_state(tls_.get());
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), origin_.host.c_str()) != 1) {
      if (SSL_set1_host(tls_.get(), origin_.host.c_str()) != 1) return report("its name cannot be verified");
      SSL_set_tlsext_host_name(tls_.get(), origin_.host.c_str());
    }
    await(SSL_ERROR_WANT_WRITE);
  }

  void await(int want) {
    if (std::exchange(awaited_, want) == want) return;
    const auto callback = [this] { report(transfer()); };
    readiness_ = want == SSL_ERROR_WANT_READ ? loop_.on_readable(socket_.get(), callback)
                                             : loop_.on_writable(socket_.get(), callback);
  }

  // These give what went wrong, or nothing.
  std::string transfer() {
    ERR_clear_error();
    errno = 0;
    if (!outgoing_.empty()) {
      const int written = SSL_write(tls_.get(), outgoing_.data(), static_cast<int>(outgoing_.size()));
      if (written <= 0) return wait_or_explain(written);
      outgoing_.clear();
    }
    std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record{};
    while (incoming_.size() < bytes_per_turn) {
      const int count = SSL_read(tls_.get(), record.data(), record.size());
      if (count <= 0) return wait_or_explain(count);
      incoming_.append(record.data(), count);
    }
    await(SSL_ERROR_WANT_READ);
    return "";
  }

  std::string wait_or_explain(int result) {
    const int error = SSL_get_error(tls_.get(), result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
      await(error);
      return "";
    }
    if (const auto verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK)
      return std::string("its certificate is not trusted: ") + X509_verify_cert_error_string(verdict);
    if (error == SSL_ERROR_SSL) return tls_error();
    return errno == 0 ? "it closed the connection" : std::strerror(errno);
  }

  std::string parse() {
    boost::beast::error_code error;
    while (!incoming_.empty() && !parser_->is_done() && !error)
      incoming_.erase(0, parser_->put(boost::asio::buffer(incoming_), error));
    return error && error != http::error::need_more ? "its answer is not HTTP: " + error.message() : "";
  }

  void report(std::string problem) {
    if (!parser_) {
      if (!problem.empty() || !incoming_.empty()) close();
      return;
    }
    if (std::string garbled = parse(); !garbled.empty()) problem = std::move(garbled);
    Progress progress{.ended = parser_->is_done() || !problem.empty()};
    if (parser_->is_header_done()) {
      auto& answer = parser_->get();
      progress.status = static_cast<int>(answer.result_int());
      progress.retry_after_seconds =
          parse_integer(std::string(answer[http::field::retry_after]), 0, 3600).value_or(0);
      progress.data = std::exchange(answer.body(), {});
    }
    if (!progress.ended && progress.status == 0) return;
    if (!parser_->is_done()) progress.problem = problem;
    const auto callback = on_progress_;
    if (progress.ended) end_exchange(problem.empty() && parser_->keep_alive());
    callback(std::move(progress));
  }

  void end_exchange(bool can_be_used_again) {
    parser_.reset();
    on_progress_ = nullptr;
    timer_ = loop_.after(idle_limit, [this] { close(); });
    if (!can_be_used_again) close();
  }

  void close() {
    ++attempts_;
    awaited_ = 0;
    readiness_ = nullptr;
    tls_.reset();
    socket_ = {};
    incoming_.clear();
  }

  EventLoop& loop_;
  Worker& resolver_;
  const Origin& origin_;
  int attempts_ = 0;
  Fd socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
  std::string outgoing_;
  std::string incoming_;
  std::optional<http::response_parser<http::string_body>> parser_;  // During an exchange.
  std::function<void(Progress)> on_progress_;
  int awaited_ = 0;
  Subscription readiness_;
  Subscription timer_;
};

Connection::Connection(EventLoop& loop, Worker& resolver, const Origin& origin)
    : link_(std::make_shared<Link>(loop, resolver, origin)) {}
Connection::~Connection() = default;

void Connection::exchange(std::string request, Duration timeout, std::function<void(Progress)> on_progress) {
  link_->exchange(std::move(request), timeout, std::move(on_progress));
}

}  // namespace npuward::kube
