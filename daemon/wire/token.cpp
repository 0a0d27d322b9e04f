#include "daemon/wire/token.h"

#include <fmt/core.h>
#include <sodium.h>
#include <zmq.h>

#include <array>
#include <span>

#include "config/identity.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr int alphabet = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
using KeyBytes = std::array<unsigned char, 32>;
using SecretBytes = std::array<unsigned char, 16>;

constexpr std::string_view for_nodes = "node.";
constexpr std::string_view for_user = "user.";
constexpr std::size_t key_start = for_nodes.size();
constexpr std::size_t key_length = 43;
constexpr std::size_t secret_start = key_start + key_length + 1;
constexpr std::size_t secret_length = 22;
constexpr std::size_t at_sign = secret_start + secret_length;

// Unlike Z85, it needs no quotes in a shell.
std::string base64(std::span<const unsigned char> bytes) {
  std::array<char, 64> text{};
  return sodium_bin2base64(text.data(), text.size(), bytes.data(), bytes.size(), alphabet);
}

bool has_prefix(std::string_view text) { return text.starts_with(for_nodes) || text.starts_with(for_user); }

}  // namespace

std::string Token::text() const {
  KeyBytes key{};
  zmq_z85_decode(key.data(), controller_key.c_str());
  return fmt::format("{}{}.{}@{}:{}", is_for_user ? for_user : for_nodes, base64(key), secret,
                     host_of(endpoint), port_of(endpoint));
}

std::string random_secret() {
  SecretBytes bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  return base64(bytes);
}

Result<Token> parse_token(std::string_view typed) {
  const std::string_view text = without_outer_spaces(typed);
  KeyBytes key{};
  if (!has_prefix(text) || text.size() <= at_sign || text[at_sign] != '@' ||
      sodium_base642bin(key.data(), key.size(), &text[key_start], key_length, nullptr, nullptr, nullptr,
                        alphabet) != 0) {
    return fail("this is not a whole token, which looks like node.KEY.SECRET@host:7420");
  }
  const auto endpoint = parse_endpoint(text.substr(at_sign + 1));
  if (!endpoint) return fail("the end of the token is damaged: " + endpoint.error());
  std::array<char, 41> controller_key{};
  zmq_z85_encode(controller_key.data(), key.data(), key.size());
  return Token{std::string(text.substr(secret_start, secret_length)), text.starts_with(for_user), *endpoint,
               controller_key.data()};
}

Result<Token> read_token_file(const std::filesystem::path& file) {
  return read_private_file(file).and_then([&](const std::string& text) {
    auto token = has_prefix(text) ? parse_token(text) : check_secret(text).map([&] { return Token{text}; });
    return token.map_error([&](const std::string& why) { return file.string() + ": " + why; });
  });
}

std::string introducer_endpoint(const std::string& controller_endpoint) {
  std::string all;
  for (const std::string_view each : split_list(controller_endpoint))
    all += (all.empty() ? "" : ",") + endpoint_at(host_of(std::string(each)), port_of(std::string(each)) + 1);
  return all;
}

}  // namespace npuward
