// What the launcher needs, apart from the rest so that it stays small.

#include "daemon/wire/codec_definitions.h"
#include "daemon/wire/envelopes.h"
#include "recovery/rank_messages.h"

namespace npuward {
namespace {

void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

class BoundedParser : public nlohmann::detail::json_sax_dom_parser<Json> {
 public:
  BoundedParser(Json& json, std::size_t bytes)
      : json_sax_dom_parser(json), comparisons_limit_(free_comparisons + 16 * bytes) {}

  // The announced sizes are not passed on, since a peer can claim any.
  bool start_object(std::size_t /*size*/) {
    require(++objects_ <= objects_limit, "too many objects");
    descend();
    return json_sax_dom_parser::start_object(unknown_size);
  }
  bool start_array(std::size_t /*size*/) {
    descend();
    return json_sax_dom_parser::start_array(unknown_size);
  }
  bool key(std::string& name) {
    comparisons_ += keys_.at(depth_)++;
    require(comparisons_ <= comparisons_limit_, "too many keys");
    return json_sax_dom_parser::key(name);
  }
  bool end_object() { return --depth_ >= 0 && json_sax_dom_parser::end_object(); }
  bool end_array() { return --depth_ >= 0 && json_sax_dom_parser::end_array(); }

 private:
  static constexpr int depth_limit = 32;
  // One byte can stand for a record of hundreds.
  static constexpr std::size_t objects_limit = 500'000;
  // An ordered object compares each new key with all before it. These allow one of 4,000 keys, and beyond
  // them a message may cost only in proportion to its size.
  static constexpr std::size_t free_comparisons = 8'000'000;
  static constexpr auto unknown_size = static_cast<std::size_t>(-1);

  void descend() {
    require(++depth_ <= depth_limit, "nested too deeply");
    keys_.at(depth_) = 0;
  }

  std::size_t comparisons_limit_;
  int depth_ = 0;
  std::array<std::size_t, depth_limit + 1> keys_{};
  std::size_t objects_ = 0;
  std::size_t comparisons_ = 0;
};

// The library reads a string of indefinite length by recursion, which no handler can bound. We never write
// one.
void refuse_strings_in_pieces(std::string_view cbor) {
  // An item's first byte has its type in three bits, and in five its argument or the size of that (RFC 8949).
  constexpr unsigned bytes_type = 2;
  constexpr unsigned text_type = 3;
  constexpr unsigned one_byte_follows = 24;
  constexpr unsigned eight_bytes_follow = 27;
  constexpr unsigned indefinite = 31;
  const auto take = [&](std::uint64_t count) {
    const std::string_view taken = cbor.substr(0, count);
    cbor.remove_prefix(taken.size());
    return taken;
  };
  while (!cbor.empty()) {
    const unsigned head = static_cast<unsigned char>(take(1).front());
    const bool is_string = head >> 5U == bytes_type || head >> 5U == text_type;
    std::uint64_t argument = head & indefinite;
    require(!is_string || argument != indefinite, "a string in pieces");
    if (argument >= one_byte_follows && argument <= eight_bytes_follow) {
      for (const unsigned char byte : take(1U << (std::exchange(argument, 0) - one_byte_follows)))
        argument = argument << 8U | byte;
    }
    if (is_string) take(argument);
  }
}

}  // namespace

Json parse_bounded(std::string_view bytes, Json::input_format_t format) {
  if (format == Json::input_format_t::cbor) refuse_strings_in_pieces(bytes);
  Json json;
  BoundedParser parser(json, bytes.size());
  require(Json::sax_parse(bytes.begin(), bytes.end(), &parser, format), "unreadable");
  return json;
}

std::string versioned_cbor(const Json& json) {
  std::string bytes(1, protocol_version);
  Json::to_cbor(json, bytes);
  return bytes;
}

std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

NPUWARD_BINARY_CODEC(InstanceOrder)
NPUWARD_BINARY_CODEC(InstanceStatus)
NPUWARD_BINARY_CODEC(FromCaller)
NPUWARD_BINARY_CODEC(CallerExit)
NPUWARD_TEXT_CODEC(rank::Order)
NPUWARD_TEXT_CODEC(rank::Report)

}  // namespace npuward
