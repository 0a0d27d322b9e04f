#pragma once

#include <string_view>

namespace npuward::launcher {

// Whether the last thing in this output is the traceback of an exception that ended Python.
bool ends_in_fatal_traceback(std::string_view output);

}  // namespace npuward::launcher
