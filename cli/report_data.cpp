#include <algorithm>

#include "cli/explain.h"
#include "cli/report.h"
#include "config/json.h"
#include "config/yaml_file.h"
#include "drill/sandbox.h"
#include "recovery/controller/replay.h"

namespace npuward {
namespace {

// Scripts read a job's state and generation beside its pods, not under "summary".
Json flattened(Json whole, const char* part) {
  Json flat = std::move(whole[part]);
  whole.erase(part);
  flat.update(whole);
  return flat;
}

Json document_of(const JobDetail& job) { return flattened(as_json(job), "summary"); }
Json document_of(const ClusterEvent& event) { return flattened(as_json(event), "event"); }

Json document_of(const std::vector<ClusterEvent>& events) {
  Json list = Json::array();
  for (const ClusterEvent& event : events) list.push_back(document_of(event));
  return list;
}

template <class Report>
Json with_events(const Report& report, const char* part) {
  Json flat = flattened(as_json(report), part);
  flat["events"] = document_of(report.events);
  return flat;
}

Json document_of(const NodeDescription& report) { return with_events(report, "node"); }
Json document_of(const ProjectDescription& report) { return with_events(report, "project"); }

template <class Data>
Json document_of(const Data& data) {
  return as_json(data);
}

// Quotes all but plain words, so that no reader takes "on" for a boolean or "80E20207" for a number.
std::string yaml_scalar(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  const bool is_word = text.size() > 1 && std::isalpha(static_cast<unsigned char>(text.front())) != 0 &&
                       std::ranges::all_of(text, is_plain);
  return is_word && !parse_switch(text) && !same_word(text, "null") ? text : yaml_string(text);
}

// The caller has indented the first line.
void write_yaml(const Json& value, std::size_t indent, std::string& out) {
  if (value.is_string()) {
    out += yaml_scalar(value.get<std::string>()) + '\n';
  } else if (value.is_number_float()) {
    out += std::to_string(value.get<double>()) + '\n';  // YAML 1.1 would read 1e-05 as text.
  } else if (value.is_primitive() || value.empty()) {
    out += value.dump() + '\n';
  } else {
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) out.append(indent, ' ');
      if (value.is_array()) {
        out += "- ";
      } else if (item->is_structured() && !item->empty()) {
        out.append(yaml_scalar(item.key())).append(":\n").append(indent + 2, ' ');
      } else {
        out.append(yaml_scalar(item.key())).append(": ");
      }
      write_yaml(*item, indent + 2, out);
    }
  }
}

std::string serialise(Format format, const Json& document) {
  // A job's output can be any bytes, and escaping all but ASCII keeps its controls from the terminal.
  const std::string json = document.dump(2, ' ', true, Json::error_handler_t::replace);
  if (format == Format::json) return json + '\n';
  std::string yaml;
  write_yaml(Json::parse(json), 0, yaml);
  return yaml;
}

}  // namespace

template <class Data>
std::string as_data(Format format, const Data& data) {
  return serialise(format, document_of(data));
}

template std::string as_data(Format, const BreakerView&);
template std::string as_data(Format, const ClusterEvent&);
template std::string as_data(Format, const Done&);
template std::string as_data(Format, const Explanation&);
template std::string as_data(Format, const NodeDescription&);
template std::string as_data(Format, const ProjectDescription&);
template std::string as_data(Format, const Reply&);
template std::string as_data(Format, const Request&);
template std::string as_data(Format, const JobDetail&);
template std::string as_data(Format, const JobSummary&);
template std::string as_data(Format, const NodeHealth&);
template std::string as_data(Format, const SandboxView&);
template std::string as_data(Format, const Submission&);
template std::string as_data(Format, const Validation&);
template std::string as_data(Format, const std::vector<ClusterEvent>&);
template std::string as_data(Format, const std::vector<JobSummary>&);
template std::string as_data(Format, const std::vector<ProjectView>&);
template std::string as_data(Format, const std::vector<SecretView>&);
template std::string as_data(Format, const std::vector<NodeView>&);
template std::string as_data(Format, const std::vector<AuditEntry>&);
template std::string as_data(Format, const std::vector<KeyView>&);
template std::string as_data(Format, const controller::Replay&);

}  // namespace npuward
