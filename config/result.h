#pragma once

#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace npuward {

// A value, or a sentence that tells a person what went wrong.
template <class T = void>
using Result = tl::expected<T, std::string>;

inline tl::unexpected<std::string> fail(std::string reason) { return tl::unexpected(std::move(reason)); }

}  // namespace npuward
