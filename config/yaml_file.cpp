#include "config/yaml_file.h"

#include <fmt/core.h>
#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <fstream>

#include "config/text.h"
#include "config/yaml_tree.h"

namespace npuward {

using Kind = YamlNode::Kind;

Field::operator bool() const { return node_ != nullptr && node_->kind != Kind::null; }
bool Field::is_list() const { return *this && node_->kind == Kind::list; }
bool Field::is_mapping() const { return *this && node_->kind == Kind::mapping; }
const std::string& Field::key() const { return node_->key; }

Field Field::child(YamlNode& node) const {
  if (is_list()) return {&node, fmt::format("{}[{}]", path_, &node - node_->children.data()), node.line};
  return {&node, path_.empty() ? node.key : path_ + '.' + node.key, node.line};
}

Field Field::operator[](std::string_view key) const {
  if (*this) {
    if (!is_mapping()) reject("expected lines of the form \"key: value\"");
    auto& children = node_->children;
    auto found = std::ranges::find(children, key, &YamlNode::key);
    if (found == children.end()) {
      found = std::ranges::find_if(children, [&](const YamlNode& node) { return same_word(node.key, key); });
    }
    if (found != children.end()) {
      found->was_read = true;
      return child(*found);
    }
    node_->missed_keys.emplace_back(key);
  }
  return {nullptr, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key), line_,
          node_ != nullptr ? node_ : lacking_};
}

std::vector<Field> Field::read_children() const {
  std::vector<Field> fields;
  for (YamlNode& node : node_->children) {
    node.was_read = true;
    fields.push_back(child(node));
  }
  return fields;
}

std::vector<Field> Field::entries() const {
  if (!*this) return {};
  if (!is_mapping()) reject("expected lines of the form \"key: value\"");
  return read_children();
}

std::vector<Field> Field::items() const {
  if (!*this) return {};
  if (!is_list()) reject("expected a list, such as [\"first\", \"second\"]");
  return read_children();
}

void Field::refuse_misspelling() const {
  for (const auto& [field, hint] : Field(lacking_, "", line_).unread()) {
    if (!hint.empty()) field.reject("unknown key" + hint);
  }
}

void Field::require(const std::string& reason) const {
  if (*this) return;
  refuse_misspelling();
  reject(reason);
}

const std::string& Field::text() const {
  require();
  if (node_->kind != Kind::scalar) reject("expected one value; if this is text, put it in quotes");
  return node_->text;
}

std::string Field::word() const { return std::string(without_outer_spaces(text())); }

int Field::integer(int least, int most) const {
  return as([&](std::string_view typed) { return parse_integer(typed, least, most); });
}

Duration Field::duration(Duration least) const {
  const Duration value =
      as([](auto typed) { return parse_duration(in_lower_case(without_outer_spaces(typed))); });
  if (value < least) reject("must be at least " + format_duration(least));
  return value;
}

void Field::reject(const std::string& reason) const {
  throw YamlError{line_, path_.empty() ? reason : path_ + ": " + reason};
}

std::vector<Field::Unread> Field::unread() const {
  if (!*this) return {};
  std::vector<Unread> all;
  const std::vector<std::string_view> missed(node_->missed_keys.begin(), node_->missed_keys.end());
  for (YamlNode& node : node_->children) {
    if (node.was_read) {
      std::ranges::move(child(node).unread(), std::back_inserter(all));
    } else if (is_mapping()) {
      all.push_back({child(node), suggestion(node.key, missed)});
    }
  }
  return all;
}

void Field::dismiss() const {
  if (!*this) return;
  for (const Field& field : read_children()) field.dismiss();
}

Result<> read_yaml(std::string_view bytes, const std::string& file_name, const YamlReader& read) {
  try {
    if (bytes.size() > largest_yaml_bytes) {
      throw YamlError{0, fmt::format("the file is over the limit of {} MiB", largest_yaml_bytes >> 20U)};
    }
    std::vector<YamlNode> nodes = parse_yaml_documents(bytes);
    std::vector<Field> documents;
    for (YamlNode& node : nodes) {
      if (node.kind != Kind::null) documents.emplace_back(&node, "", node.line);
    }
    if (documents.empty()) throw YamlError{0, "the file is empty"};
    read(documents);
    return {};
  } catch (const YamlError& error) {
    if (error.line == 0) return fail(fmt::format("{}: {}", file_name, error.reason));
    return fail(fmt::format("{}:{}: {}", file_name, error.line, error.reason));
  }
}

Result<> read_yaml_file(const std::filesystem::path& file, const YamlReader& read) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes(largest_yaml_bytes + 1, '\0');
  if (!stream || stream.read(bytes.data(), std::ssize(bytes)).bad()) {
    return fail(fmt::format("cannot read {}: {}", file.string(), std::generic_category().message(errno)));
  }
  bytes.resize(stream.gcount());
  return read_yaml(bytes, file.string(), read);
}

Result<> read_settings_file(const std::filesystem::path& file,
                            const std::function<void(const Field&)>& read) {
  return read_yaml_file(file, [&](const std::vector<Field>& documents) {
    if (documents.size() > 1) documents[1].reject("a settings file holds one document");
    read(documents.front());
    for (const auto& [field, hint] : documents.front().unread()) field.reject("unknown key" + hint);
  });
}

std::string yaml_string(const std::string& text) {
  YAML::Emitter emitter;
  emitter << YAML::DoubleQuoted << text;
  return emitter.c_str();
}

}  // namespace npuward
