#include "daemon/kube/watch.h"

#include <spdlog/spdlog.h>

#include <random>

namespace npuward::kube {
namespace {

constexpr int page_size = 250;
constexpr std::chrono::seconds watch_length = 300s;

std::string with_query(const std::string& path, const std::string& query) {
  return path + (path.find('?') == std::string::npos ? '?' : '&') + query;
}

struct Listing {
  Client& client;
  std::string path;
  std::function<void(const Response&, Page)> done;
  Page all;
  Subscription call;

  void ask() {
    const std::string query = fmt::format("limit={}&continue={}", page_size, percent_encoded(all.next));
    call = client.send({.path = with_query(path, query)}, [this](const Response& page) { receive(page); });
  }

  void receive(const Response& response) {
    if (!response.ok()) return finish(response);
    auto page = decode_page(response.body);
    if (!page) return finish({.problem = page.error()});
    std::ranges::move(page->items, std::back_inserter(all.items));
    all.resource_version = page->resource_version;
    all.next = page->next;
    if (all.next.empty()) return finish(response);
    ask();
  }

  // `done` may destroy this.
  void finish(const Response& last) { std::exchange(done, {})(last, last.ok() ? std::move(all) : Page{}); }
};

}  // namespace

Subscription list(Client& client, const std::string& path, std::function<void(const Response&, Page)> done) {
  auto listing = std::make_shared<Listing>(Listing{client, path, std::move(done)});
  listing->ask();
  return listing;
}

void log_unreadable(const std::string& key, const std::string& problem) {
  spdlog::warn("{}: {}", key, problem);
}

Watch::Watch(EventLoop& loop, Client& client, std::string path, Outlets outlets)
    : loop_(loop), client_(client), path_(std::move(path)), outlets_(std::move(outlets)) {
  resume();
}

void Watch::resume() {
  if (version_.empty()) {
    step_ = list(client_, path_, [this](const Response& last, Page all) { listed(last, std::move(all)); });
    return;
  }
  const std::string query =
      fmt::format("watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                  watch_length.count(), percent_encoded(version_));
  step_ = client_.stream(
      with_query(path_, query), watch_length + 30s, [this](std::string_view line) { receive(line); },
      [this, began = loop_.now()](const Response& end) {
        if (end.ok() && loop_.now() - began > 1s) {
          failures_ = 0;
          return resume();
        }
        back_off(end.ok() ? "the watch ended at once" : end.problem);
      });
}

void Watch::listed(const Response& last, Page all) {
  if (!last.ok() && !last.not_found()) return back_off(last.problem);
  version_ = all.resource_version;
  is_current_ = true;
  outlets_.on_list(std::move(all.items));
  if (last.ok()) return resume();
  step_ = loop_.after(30s, [this] { resume(); });
}

void Watch::receive(std::string_view line) {
  auto event = decode_watch_event(line);
  if (!event) return back_off(event.error());
  if (event->type == "ERROR") return back_off(message_in(event->object.json));
  failures_ = 0;
  version_ = event->object.metadata.resource_version;
  if (event->type != "BOOKMARK") outlets_.on_event(std::move(event->object), event->type == "DELETED");
}

// After any failure it lists again. Only a list says when it has caught up, and it cures an expired version.
void Watch::back_off(const std::string& problem) {
  const Duration longest = std::min<Duration>(200ms * (1 << std::min(failures_++, 8)), 30s);
  const Duration pause = longest / 2 + longest * (std::random_device()() % 100) / 200;
  spdlog::log(failures_ > 1 ? spdlog::level::warn : spdlog::level::debug,
              "cannot follow {}: {}; trying again in {}", path_, problem, format_duration(pause));
  is_current_ = false;
  version_.clear();
  step_ = loop_.after(pause, [this] { resume(); });
}

}  // namespace npuward::kube
