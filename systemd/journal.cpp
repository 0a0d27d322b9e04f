#include "systemd/journal.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include <array>
#include <cstdlib>
#include <mutex>

namespace npuward {
namespace {

thread_local std::vector<std::string> current_fields;

// By spdlog's level.
constexpr std::array priorities{LOG_DEBUG, LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR, LOG_CRIT};

// spdlog's own sink for the journal takes no fields.
class JournalSink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& line) override {
    std::vector<std::string> fields = current_fields;
    fields.push_back(fmt::format("MESSAGE={}", line.payload));
    fields.push_back(fmt::format("PRIORITY={}", priorities.at(line.level)));
    fields.emplace_back("SYSLOG_IDENTIFIER=npuward");
    std::vector<iovec> entry;
    for (std::string& field : fields) entry.push_back({field.data(), field.size()});
    ::sd_journal_sendv(entry.data(), static_cast<int>(entry.size()));
  }
  void flush_() override {}
};

// The variable is inherited, so it counts only while it still describes our output.
bool output_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat output {};
  return stream != nullptr && ::fstat(STDOUT_FILENO, &output) == 0 &&
         stream == fmt::format("{}:{}", output.st_dev, output.st_ino);
}

}  // namespace

void log_to_journal_if_connected() {
  if (output_is_journal()) spdlog::default_logger()->sinks() = {std::make_shared<JournalSink>()};
}

JournalFields::JournalFields(std::initializer_list<std::pair<std::string_view, std::string_view>> fields)
    : outer_count_(current_fields.size()) {
  for (const auto& [name, value] : fields)
    current_fields.push_back(fmt::format("NPUWARD_{}={}", name, value));
}

JournalFields::~JournalFields() { current_fields.resize(outer_count_); }

}  // namespace npuward
