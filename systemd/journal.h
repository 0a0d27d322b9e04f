#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

namespace npuward {

// When our output is the journal's anyway, log lines go there as entries with a priority and fields.
void log_to_journal_if_connected();

// While it lives, what this thread logs carries these fields: {"JOB", name} becomes NPUWARD_JOB=name.
class JournalFields {
 public:
  JournalFields(std::initializer_list<std::pair<std::string_view, std::string_view>> fields);
  JournalFields(const JournalFields&) = delete;
  JournalFields& operator=(const JournalFields&) = delete;
  ~JournalFields();

 private:
  std::size_t outer_count_;
};

}  // namespace npuward
