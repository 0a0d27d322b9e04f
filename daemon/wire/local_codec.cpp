// What the launcher needs, apart from the rest so that it stays small.

#include "daemon/wire/codec_definitions.h"
#include "daemon/wire/envelopes.h"
#include "recovery/rank_messages.h"

namespace npuward {
namespace {

class DepthLimitedParser : public nlohmann::detail::json_sax_dom_parser<Json> {
 public:
  using json_sax_dom_parser::json_sax_dom_parser;

  // The announced sizes are not passed on, since a peer can claim any.
  bool start_object(std::size_t /*size*/) {
    return descend() && json_sax_dom_parser::start_object(unknown_size);
  }
  bool start_array(std::size_t /*size*/) {
    return descend() && json_sax_dom_parser::start_array(unknown_size);
  }
  bool end_object() { return --depth_ >= 0 && json_sax_dom_parser::end_object(); }
  bool end_array() { return --depth_ >= 0 && json_sax_dom_parser::end_array(); }

 private:
  static constexpr int depth_limit = 32;
  static constexpr auto unknown_size = static_cast<std::size_t>(-1);
  bool descend() { return ++depth_ <= depth_limit; }
  int depth_ = 0;
};

}  // namespace

Json parse_bounded(std::string_view bytes, Json::input_format_t format) {
  Json json;
  DepthLimitedParser parser(json);
  if (!Json::sax_parse(bytes.begin(), bytes.end(), &parser, format))
    throw std::invalid_argument("nested too deeply");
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
