// The first byte picks a kind of message, and the rest is what a peer sent.

#include <filesystem>
#include <fstream>

#include "config/json.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"
#include "recovery/node_messages.h"
#include "recovery/rank_messages.h"
#include "tests/fuzz/target.h"

namespace npuward {
namespace {

constexpr std::size_t most_alternatives = std::variant_size_v<Request>;

// Leaves no list, map or optional empty, so that the seeds show every field.
template <class T>
void fill(T& value, std::size_t choice) {
  using namespace json_detail;
  if constexpr (Record<T>) {
    boost::mp11::mp_for_each<Fields<T>>([&]<class Field>(Field) { fill(value.*Field::pointer, choice); });
  } else if constexpr (Variant<T>) {
    constexpr std::size_t size = std::variant_size_v<T>;
    boost::mp11::mp_with_index<size>(
        choice % size, [&](auto index) { fill(value.template emplace<index>(), choice / size); });
  } else if constexpr (Optional<T>) {
    fill(value.emplace(), choice);
  } else if constexpr (List<T>) {
    fill(value.emplace_back(), choice);
  } else if constexpr (Map<T>) {
    fill(value["key"], choice);
  }
}

struct Kind {
  void (*receive)(std::string_view bytes);
  std::string (*example)(std::size_t choice);
};

// Whatever is accepted must survive being passed on.
template <class Message, auto Encode = encode<Message>, auto Decode = decode<Message>>
constexpr Kind kind{.receive =
                        [](std::string_view bytes) {
                          const auto message = Decode(bytes);
                          if (!message) return;
                          const std::string passed_on = Encode(*message);
                          require(Decode(passed_on).map(Encode) == passed_on);
                        },
                    .example =
                        [](std::size_t choice) {
                          Message message;
                          fill(message, choice);
                          return Encode(message);
                        }};

template <class Message>
constexpr Kind text_kind = kind<Message, encode_text<Message>, decode_text<Message>>;

constexpr std::array kinds{kind<NumberedRequest>,   kind<NumberedReply>,      kind<FromAgent>,
                           kind<ToAgent>,           kind<InstanceOrder>,      kind<InstanceStatus>,
                           kind<FromCaller>,        kind<CallerExit>,         text_kind<rank::Order>,
                           text_kind<rank::Report>, text_kind<LauncherRecord>};

void write_seeds(const std::filesystem::path& corpus) {
  for (std::size_t index = 0; index < kinds.size(); ++index) {
    for (std::size_t choice = 0; choice < most_alternatives; ++choice) {
      std::ofstream(corpus / ("seed-" + std::to_string(index) + '-' + std::to_string(choice)))
          << static_cast<char>(index) << kinds.at(index).example(choice);
    }
  }
}

}  // namespace

void fuzz(std::string_view input) {
  if (!input.empty())
    kinds.at(static_cast<unsigned char>(input.front()) % kinds.size()).receive(input.substr(1));
}

}  // namespace npuward

// The first argument is the corpus, unless it is one input to try again.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  if (*count > 1 && std::filesystem::is_directory((*arguments)[1])) npuward::write_seeds((*arguments)[1]);
  return 0;
}
