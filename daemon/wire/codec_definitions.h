#pragma once

#include "config/json.h"
#include "daemon/wire/codec.h"

namespace npuward {

// Throws on malformed input, and on input that would exhaust the stack, the memory or the loop's time.
Json parse_bounded(std::string_view bytes, Json::input_format_t format);
std::string versioned_cbor(const Json& json);
std::string json_text(const Json& json);

// What we have stored is read whole, whatever its size: the limits are for peers.
template <class Message>
constexpr bool is_stored = false;

template <class Message>
Result<Message> decode_as(std::string_view bytes, Json::input_format_t format) {
  try {
    Message message;
    if constexpr (is_stored<Message>) {
      read_json(Json::parse(bytes), message);
    } else {
      read_json(parse_bounded(bytes, format), message);
    }
    return message;
  } catch (const std::exception& error) {
    return fail(std::string("malformed message: ") + error.what());
  }
}

template <class Message>
std::string encode(const Message& message) {
  return versioned_cbor(as_json(message));
}

template <class Message>
Result<Message> decode(std::string_view bytes) {
  if (bytes.empty() || bytes.front() != protocol_version) {
    return fail("the peer does not speak version " + std::to_string(protocol_version) + " of the protocol");
  }
  return decode_as<Message>(bytes.substr(1), Json::input_format_t::cbor);
}

template <class Message>
std::string encode_text(const Message& message) {
  return json_text(as_json(message));
}

template <class Message>
Result<Message> decode_text(std::string_view text) {
  return decode_as<Message>(text, Json::input_format_t::json);
}

}  // namespace npuward

#define NPUWARD_BINARY_CODEC(Message)          \
  template std::string encode(const Message&); \
  template Result<Message> decode(std::string_view);

#define NPUWARD_TEXT_CODEC(Message)                 \
  template std::string encode_text(const Message&); \
  template Result<Message> decode_text(std::string_view);
