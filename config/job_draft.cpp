#include <fmt/format.h>

#include <algorithm>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr std::size_t most_warnings = 100;

// False when the list already has the text, or is full.
bool add_once(std::vector<std::string>& list, const std::string& text) {
  if (list.size() > most_warnings || std::ranges::find(list, text) != list.end()) return false;
  list.push_back(list.size() < most_warnings ? text : "and more");
  return true;
}

std::string as_typed(const Field& setting) {
  if (!setting.is_list()) return setting.word();
  std::vector<std::string> words;
  for (const Field& item : setting.items()) words.push_back(item.word());
  return fmt::to_string(fmt::join(words, ","));
}

}  // namespace

void JobWarnings::add(const std::string& sentence) {
  if (add_once(said_, sentence)) sentences_.push_back(said_.back());
}

void JobWarnings::add(const Field& about, const std::string& sentence) {
  if (add_once(said_, sentence)) sentences_.push_back(fmt::format("line {}: {}", about.line(), said_.back()));
}

void JobWarnings::no_effect(const std::string& name) { add_once(without_effect_, name); }

void JobWarnings::accept_only(const Field& field, std::string_view usual) {
  if (field && !same_word(field.text(), usual)) no_effect(field.key());
}

void JobWarnings::obstacle(const Field& about, const std::string& reason) {
  add(about, "this job cannot be submitted: " + reason);
  obstacles_.push_back(fmt::format("{}: {}: {}", about.line(), about.path(), reason));
}

std::vector<std::string> JobWarnings::sentences() const {
  std::vector<std::string> all = sentences_;
  if (!without_effect_.empty())
    all.push_back(fmt::format("these have no effect: {}", fmt::join(without_effect_, ", ")));
  return all;
}

std::string word_in(const Field& field) { return field ? field.word() : ""; }

Field label_or_annotation(const Field& metadata, std::string_view key) {
  const auto is_set = [](const Field& field) { return field && !as_typed(field).empty(); };
  const Field label = metadata["labels"][key];
  const Field annotation = metadata["annotations"][key];
  if (is_set(label) && is_set(annotation) && !same_word(as_typed(label), as_typed(annotation))) {
    annotation.reject("a label gives this another value; keep one of them");
  }
  if (is_set(label)) return label;
  return is_set(annotation) ? annotation : vacant_field();
}

Field JobDraft::setting(std::string_view key) {
  Field found = label_or_annotation(job["metadata"], key);
  for (const Pod& pod : pods) {
    const Field own = label_or_annotation(pod.metadata, key);
    if (!found) found = own;
    if (own && !same_word(as_typed(own), as_typed(found))) {
      warnings.add(own, fmt::format("{} {} has no effect: {} on line {} holds for the whole job", key,
                                    in_quotes(as_typed(own)), in_quotes(as_typed(found)), found.line()));
    }
  }
  return found;
}

Field JobDraft::neighbour(std::string_view kind, std::string_view name) const {
  const auto found = std::ranges::find_if(neighbours, [&](const Field& object) {
    return same_word(object["kind"].text(), kind) && word_in(object["metadata"]["name"]) == name;
  });
  return found != neighbours.end() ? *found : vacant_field();
}

}  // namespace npuward
