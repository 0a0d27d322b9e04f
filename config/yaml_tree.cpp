#include "config/yaml_tree.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

#include "config/text.h"
#include "config/yaml_file.h"

namespace npuward {
namespace {

using Kind = YamlNode::Kind;

constexpr std::size_t deepest_nesting = 64;
constexpr std::size_t escape_length = 6;

bool says_the_same(const YamlNode& one, const YamlNode& other) {
  return one.kind == other.kind && one.key == other.key && one.text == other.text &&
         std::ranges::equal(one.children, other.children, says_the_same);
}

// Turns a mapping's alternating keys and values into named children.
void pair_up(YamlNode& mapping) {
  std::vector<YamlNode> entries;
  std::vector<YamlNode> merged;
  std::map<std::string, std::size_t> keys;  // To their places among the entries.
  for (std::size_t index = 0; index + 1 < mapping.children.size(); index += 2) {
    const YamlNode& key = mapping.children[index];
    YamlNode& value = mapping.children[index + 1];
    if (!key.children.empty())
      throw YamlError{key.line, "a key must be text; is this an unfilled {{ template }}?"};
    if (key.text == "<<" && value.kind == Kind::list) {
      std::ranges::move(value.children, std::back_inserter(merged));
    } else if (key.text == "<<") {
      merged.push_back(std::move(value));
    } else {
      value.key = key.text;
      value.line = key.line;
      const auto [place, is_new] = keys.emplace(key.text, entries.size());
      if (is_new) {
        entries.push_back(std::move(value));
      } else if (!says_the_same(entries[place->second], value)) {
        throw YamlError{key.line, fmt::format("{} appears twice; merge this with line {}",
                                              in_quotes(key.text), entries[place->second].line)};
      }
    }
  }
  for (YamlNode& source : merged) {
    if (source.kind != Kind::mapping) throw YamlError{source.line, "only a mapping can be merged with <<"};
    for (YamlNode& entry : source.children) {
      if (keys.emplace(entry.key, entries.size()).second) entries.push_back(std::move(entry));
    }
  }
  mapping.children = std::move(entries);
}

// yaml-cpp's own tree has neither merge keys nor a bound on aliases, so this one is built from its events.
class TreeBuilder : public YAML::EventHandler {
 public:
  std::vector<YamlNode> documents;

  void OnDocumentStart(const YAML::Mark& mark) override {
    // The parser leaves a token that it cannot place, and would start a document there for ever.
    if (mark.pos == document_start_)
      throw YamlError{mark.line + 1, "this is not valid YAML: stray punctuation"};
    document_start_ = mark.pos;
    anchors_.clear();
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    open(Kind::null, mark, anchor);
    close();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& text) override {
    open(Kind::scalar, mark, anchor).text = text;
    close();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YamlError{mark.line + 1, "an alias is inside its own anchor"};
    add(copy_of(found->second, mark.line + 1));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::list, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::mapping, mark, anchor);
  }
  void OnMapEnd() override {
    pair_up(unfinished_.back().first);
    close();
  }

 private:
  YamlNode& open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    YamlNode node{.kind = kind, .line = mark.line + 1};
    charge(node, unfinished_.size(), node.line);
    return unfinished_.emplace_back(std::move(node), anchor).first;
  }

  void close() {
    auto [node, anchor] = std::move(unfinished_.back());
    unfinished_.pop_back();
    if (anchor != YAML::NullAnchor) anchors_[anchor] = copy_of(node, node.line);
    add(std::move(node));
  }

  void add(YamlNode node) {
    (unfinished_.empty() ? documents : unfinished_.back().first.children).push_back(std::move(node));
  }

  YamlNode copy_of(const YamlNode& node, int line) {
    charge(node, unfinished_.size(), line);
    return node;
  }

  void charge(const YamlNode& node, std::size_t depth, int line) {
    if (depth > deepest_nesting) {
      throw YamlError{line, fmt::format("values are nested more than {} deep", deepest_nesting)};
    }
    bytes_ += node.key.size() + node.text.size();
    if (++values_ > most_yaml_values || bytes_ > most_expanded_yaml_bytes) {
      throw YamlError{
          line, fmt::format("with its aliases expanded, the file is over the limit of {} values or {} MiB",
                            most_yaml_values, most_expanded_yaml_bytes >> 20U)};
    }
    for (const YamlNode& child : node.children) charge(child, depth + 1, line);
  }

  std::vector<std::pair<YamlNode, YAML::anchor_t>> unfinished_;
  std::map<YAML::anchor_t, YamlNode> anchors_;
  int document_start_ = -1;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

// Quotes the line, since the cause is often a character that an editor does not show.
YamlError syntax_error(std::string_view bytes, const YAML::Exception& error) {
  std::istringstream lines{std::string(bytes)};
  std::string line;
  for (int number = 0; number <= error.mark.line && std::getline(lines, line); ++number) {
    // After a key, such a space makes the parser stumble only on the next line.
    if (number + 1 >= error.mark.line && line.find("\u00A0") != std::string::npos)
      return {number + 1, "this is not valid YAML (retype its no-break spaces): " + in_quotes(line)};
  }
  const bool is_tab_indented = line.find('\t') < line.find_first_not_of(" \t");
  const std::string cause = is_tab_indented ? "indent with spaces, not tabs" : error.msg;
  return {error.mark.line + 1, fmt::format("this is not valid YAML ({}): {}", cause, in_quotes(line))};
}

// The UTF-16 unit of a "\uD83D" at the start of the text, else 0.
unsigned escaped_unit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= escape_length && text.starts_with("\\u"))
    std::from_chars(text.data() + 2, text.data() + escape_length, unit, 16);
  return unit;
}

// JSON writers spell an emoji as two escapes, where yaml-cpp knows only the one long escape.
std::string join_surrogates(std::string_view bytes) {
  constexpr unsigned half_size = 0x400;
  std::string joined;
  while (!bytes.empty()) {
    const unsigned high = escaped_unit(bytes) - 0xD800;
    const unsigned low = high < half_size ? escaped_unit(bytes.substr(escape_length)) - 0xDC00 : half_size;
    const std::size_t length = low < half_size ? 2 * escape_length : bytes.starts_with(R"(\\)") ? 2 : 1;
    if (low < half_size) {
      joined += fmt::format("\\U{:08X}", 0x10000 + high * half_size + low);
    } else {
      joined += bytes.substr(0, length);
    }
    bytes.remove_prefix(length);
  }
  return joined;
}

}  // namespace

std::vector<YamlNode> parse_yaml_documents(std::string_view bytes) {
  std::istringstream stream{std::string(bytes)};
  TreeBuilder builder;
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    if (error.msg.starts_with(YAML::ErrorMsg::INVALID_UNICODE)) {
      if (const std::string joined = join_surrogates(bytes); joined != bytes)
        return parse_yaml_documents(joined);
    }
    throw syntax_error(bytes, error);
  }
  return std::move(builder.documents);
}

}  // namespace npuward
