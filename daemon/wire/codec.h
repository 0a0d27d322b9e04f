#pragma once

// Bytes for records. Each function exists for the types listed in the *_codec.cpp files.

#include <cstddef>
#include <string>
#include <string_view>

#include "config/result.h"

namespace npuward {

// Raised only for a change that an older peer would misread; unknown fields are ignored.
constexpr int protocol_version = 1;
constexpr std::size_t message_size_limit = std::size_t{16} << 20U;

// Between our own processes: a version byte, then CBOR, which carries arguments and logs that are not UTF-8.
template <class Message>
std::string encode(const Message& message);
template <class Message>
Result<Message> decode(std::string_view bytes);

// For ranks, and for what is stored: JSON.
template <class Message>
std::string encode_text(const Message& message);
template <class Message>
Result<Message> decode_text(std::string_view text);

}  // namespace npuward
