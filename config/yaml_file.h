#pragma once

// YAML (and so JSON) files whose every value knows its line, and whether anyone asked for it.

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "config/result.h"
#include "config/time.h"

namespace npuward {

constexpr std::size_t largest_yaml_bytes = 1U << 20U;
// Both count what aliases expand to.
constexpr std::size_t most_yaml_values = 100'000;
constexpr std::size_t most_expanded_yaml_bytes = 4 * largest_yaml_bytes;

struct YamlNode;

// A place in a document, which may be vacant. It is valid only within read_yaml's callback, and a member that
// meets a value of the wrong shape ends that callback with an error naming the file, line and field.
class Field {
 public:
  Field(YamlNode* node, std::string path, int line, YamlNode* lacking = nullptr)
      : node_(node), path_(std::move(path)), line_(line), lacking_(lacking) {}

  // False when absent or null.
  explicit operator bool() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_mapping() const;
  [[nodiscard]] int line() const { return line_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& key() const;

  // Letter case is forgiven.
  Field operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Field> entries() const;
  [[nodiscard]] std::vector<Field> items() const;

  // For a vacant field: an error if a key beside it looks like a slip.
  void refuse_misspelling() const;

  // These refuse a vacant field.
  void require(const std::string& reason = "a value is needed") const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] std::string word() const;  // Without outer spaces.
  [[nodiscard]] int integer(int least, int most) const;
  [[nodiscard]] Duration duration(Duration least) const;
  // `parse` takes the text and gives a Result.
  template <class Parse>
  [[nodiscard]] auto as(Parse parse) const {
    auto value = parse(text());
    if (!value) reject(value.error());
    return *std::move(value);
  }

  [[noreturn]] void reject(const std::string& reason) const;

  struct Unread;
  // The outermost entries below this field that nobody asked for.
  [[nodiscard]] std::vector<Unread> unread() const;
  // Counts everything below this field as asked for.
  void dismiss() const;

 private:
  [[nodiscard]] Field child(YamlNode& node) const;
  [[nodiscard]] std::vector<Field> read_children() const;

  YamlNode* node_;
  std::string path_;
  int line_;
  YamlNode* lacking_;  // The mapping that has no such key, which may hold a misspelling of it.
};

struct Field::Unread {
  Field field;
  std::string suggestion;  // Names a similar key that was asked for in vain, if there is one.
};

// Gets the documents that are not empty.
using YamlReader = std::function<void(const std::vector<Field>& documents)>;

Result<> read_yaml(std::string_view bytes, const std::string& file_name, const YamlReader& read);
Result<> read_yaml_file(const std::filesystem::path& file, const YamlReader& read);
// For files of one document, in which an unknown key is an error.
Result<> read_settings_file(const std::filesystem::path& file, const std::function<void(const Field&)>& read);

// Reads back as exactly `text`.
std::string yaml_string(const std::string& text);

}  // namespace npuward
