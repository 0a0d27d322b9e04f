#include "health/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace npuward::text {

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

std::vector<std::string_view> lines(std::string_view text) {
  auto found = words(text, "\r\n");
  std::ranges::transform(found, found.begin(), trim);
  std::erase(found, "");
  return found;
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> found;
  for (auto start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const auto end = text.find_first_of(separators, start);
    found.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return found;
}

std::string_view span(std::string_view first, std::string_view last) {
  return {first.data(), last.data() + last.size()};
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::vector<std::pair<std::string_view, std::string_view>> fields(std::string_view text) {
  std::vector<std::pair<std::string_view, std::string_view>> found;
  for (const std::string_view line : lines(text.substr(0, text.rfind('\n') + 1))) {
    const auto colon = line.find(':');
    if (colon != std::string_view::npos)
      found.emplace_back(trim(line.substr(0, colon)), trim(line.substr(colon + 1)));
  }
  return found;
}

std::string_view field(std::string_view text, std::string_view key) {
  for (const auto& [name, value] : fields(text)) {
    if (name == key) return value;
  }
  return {};
}

std::string printable(std::string_view text) {
  constexpr std::size_t length_max = 200;
  std::string line = fmt::to_string(fmt::join(words(text), " "));
  if (line.size() > length_max) line.replace(length_max, std::string::npos, "...");
  std::ranges::replace_if(
      line, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return line;
}

}  // namespace npuward::text
