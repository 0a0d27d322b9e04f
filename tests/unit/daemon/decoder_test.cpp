#include <gmock/gmock.h>

#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {
namespace {

using testing::HasSubstr;

constexpr std::size_t million = 1'000'000;

std::string refusal_of(const std::string& cbor) {
  const auto decoded = decode<CallerExit>(static_cast<char>(protocol_version) + cbor);
  return decoded ? "" : decoded.error();
}

TEST(Decoder, RefusesTextsNestedInPieces) {
  for (const char opening : {'\x7f', '\x5f'})
    EXPECT_THAT(refusal_of(std::string(million, opening)), HasSubstr("in pieces"));
}

TEST(Decoder, TakesThoseBytesInsideATextOrANumber) {
  for (const std::size_t length : {1, 23, 24, 127, 300, 70'000}) {
    const CallerExit exit{.status = 0x7f5f7f, .message = std::string(length, '\x7f')};
    EXPECT_EQ(decode<CallerExit>(encode(exit)), exit);
  }
}

TEST(Decoder, RefusesALengthBeyondTheEnd) { EXPECT_NE(refusal_of('\x7b' + std::string(8, '\xff')), ""); }

TEST(Decoder, RefusesAFloodOfKeys) {
  std::string flood = "\xbf";
  for (std::size_t key = 0; key < 50'000; ++key) flood += "\x61k\x01";
  EXPECT_THAT(refusal_of(flood + '\xff'), HasSubstr("too many keys"));
}

TEST(Decoder, RefusesAFloodOfEmptyRecords) {
  EXPECT_THAT(refusal_of('\x9f' + std::string(million, '\xa0') + '\xff'), HasSubstr("too many objects"));
}

TEST(Decoder, RefusesDeepNesting) {
  EXPECT_THAT(refusal_of(std::string(million, '\x81')), HasSubstr("too deeply"));
}

}  // namespace
}  // namespace npuward
