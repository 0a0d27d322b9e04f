#include "config/identity.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"

namespace npuward {
namespace {

constexpr std::size_t key_length = 40;
constexpr std::size_t longest_name = 253;
constexpr std::string_view scheme = "tcp://";
constexpr int default_port = 7420;
constexpr int highest_port = 65535;

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           punctuation.find(c) != std::string_view::npos;
  });
}

bool is_name(std::string_view text, std::string_view at_start, std::string_view within) {
  return !text.empty() && text.size() <= longest_name && is_made_of(text.substr(0, 1), at_start) &&
         is_made_of(text, within);
}

}  // namespace

bool is_key_text(std::string_view text) {
  return text.size() == key_length && is_made_of(text, ".-:+=^!/*?&<>()[]{}@%$#");
}

Result<> check_principal_name(std::string_view name) {
  if (is_name(name, "_", "._-@")) return {};
  return fail(
      fmt::format("{} is not a valid name; use up to {} letters and digits, with . _ - or @ between them",
                  in_quotes(name), longest_name));
}

Result<> check_address(std::string_view address) {
  if (is_name(address, ":_", ".:_-%")) return {};
  return fail(in_quotes(address) + " is neither a host name nor an IP address");
}

Result<std::string> parse_endpoint(std::string_view typed) {
  const auto advice = fail("write it like tcp://host:7420");
  std::string_view address = without_outer_spaces(typed);
  if (same_word(address.substr(0, scheme.size()), scheme)) address.remove_prefix(scheme.size());
  const auto colon = address.rfind(':');
  if (address.empty() || colon == 0 || !is_made_of(address, ".:_-%*[];")) return advice;
  if (colon == std::string::npos || address.ends_with(']'))
    return endpoint_at(std::string(address), default_port);
  const auto port = parse_integer(address.substr(colon + 1), 1, highest_port);
  if (!port) return fail("the port " + port.error());
  return endpoint_at(std::string(address.substr(0, colon)), *port);
}

Result<std::string> parse_endpoints(std::string_view typed) {
  if (typed.find(',') == std::string_view::npos) return parse_endpoint(typed);
  std::string all;
  for (const std::string_view each : split_list(typed)) {
    const auto endpoint = parse_endpoint(each);
    if (!endpoint) return endpoint;
    all += (all.empty() ? "" : ",") + *endpoint;
  }
  return all.empty() ? parse_endpoint(all) : all;
}

std::string host_of(const std::string& endpoint) {
  return endpoint.substr(scheme.size(), endpoint.rfind(':') - scheme.size());
}

int port_of(const std::string& endpoint) { return std::stoi(endpoint.substr(endpoint.rfind(':') + 1)); }

bool is_loopback(const std::string& endpoint) {
  const std::string host = host_of(endpoint);
  return host == "localhost" || host == "127.0.0.1";
}

std::string endpoint_at(const std::string& host, int port) {
  return fmt::format("{}{}:{}", scheme, host, port);
}

}  // namespace npuward
