// No message here quotes an argument that could be a secret's value.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/project.h"

namespace npuward {
namespace {

constexpr std::size_t longest_value = std::size_t{64} * 1024;

struct Options : ClusterOptions {
  std::string name;
  std::vector<std::string> pairs;
  std::vector<std::string> files;
  Format format = Format::table;
};

// Editors and `echo` end a value with a line break that is no part of it.
std::string read_value(const std::string& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string value(longest_value + 1, '\0');
  if (!stream || stream.read(value.data(), std::ssize(value)).bad())
    throw CommandError{exit_usage, "cannot read a value's file: " + std::generic_category().message(errno)};
  value.resize(stream.gcount());
  if (value.size() > longest_value) return value;
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (value.starts_with(byte_order_mark)) value.erase(0, byte_order_mark.size());
  return value.erase(value.find_last_not_of("\r\n") + 1);
}

std::string read_standard_input() {
  if (::isatty(STDIN_FILENO) == 0) return read_value("/dev/stdin");
  const char* typed = ::getpass("Value: ");
  return typed != nullptr ? typed : "";
}

void add_value(Environment& values, const std::string& key, const std::string& value) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  const auto refuse_if = [](bool is_wrong, const char* reason) {
    if (is_wrong) throw CommandError{exit_usage, reason};
  };
  refuse_if(key.empty() || !std::ranges::all_of(key, is_allowed),
            "a key has only letters, digits, -, _ and .");
  refuse_if(value.empty(), "a value is empty");
  refuse_if(value.size() > longest_value, "a value is over the limit of 64 KiB");
  refuse_if(value.find('\0') != std::string::npos, "a value holds a NUL character, which no variable can");
  refuse_if(!values.emplace(key, value).second, "a key is given twice");
}

Environment gather_values(const Options& options) {
  const auto is_bare = [](const std::string& pair) { return pair.find('=') == std::string::npos; };
  if (std::ranges::count_if(options.pairs, is_bare) > 1)
    throw CommandError{exit_usage,
                       "only one key can come from standard input; write the others as KEY=VALUE"};
  Environment values;
  for (const std::string& pair : options.pairs) {
    const auto equals = pair.find('=');
    add_value(values, pair.substr(0, equals),
              is_bare(pair) ? read_standard_input() : pair.substr(equals + 1));
  }
  for (const std::string& pair : options.files) {
    const auto equals = pair.find('=');
    add_value(values,
              is_bare(pair) ? std::filesystem::path(pair).filename().string() : pair.substr(0, equals),
              read_value(pair.substr(equals + 1)));
  }
  if (values.empty())
    throw CommandError{exit_usage,
                       "give a KEY to read from standard input, KEY=VALUE, or --from-file KEY=FILE"};
  return values;
}

int set(const Options& options) {
  Cluster cluster(options);
  report_done(options.format,
              cluster.ask(SetSecret{cluster.project(), options.name, gather_values(options)}));
  return 0;
}

int list(const Options& options) {
  Cluster cluster(options);
  report_list(options.format, cluster.find_project(cluster.project()).secrets,
              [&](Page& page, const std::vector<SecretView>& secrets) {
                if (secrets.empty())
                  return page.paragraph("No secrets in the project " + cluster.project() + '.');
                add_secrets(page, secrets);
              });
  return 0;
}

int remove(const Options& options) {
  Cluster cluster(options);
  report_done(options.format, cluster.ask(SetSecret{.project = cluster.project(), .name = options.name}));
  return 0;
}

Result<std::string> parse_secret_name(const std::string& typed) {
  if (check_name(typed)) return typed;
  return fail("the secret's name comes first, in lower-case letters and digits, with - or . between them");
}

Options& add_verb(Command& command, int (*run)(const Options&)) {
  Options& options = command.runs(run);
  if (run != list) command.argument("NAME", "The secret", into(options.name, parse_secret_name));
  add_format_flag(command, options.format);
  add_cluster_flags(command, options);
  return options;
}

}  // namespace

void add_secrets(Page& page, const std::vector<SecretView>& secrets, int indent) {
  std::vector<Row> rows;
  rows.reserve(secrets.size());
  for (const SecretView& secret : secrets)
    rows.push_back({secret.name, fmt::to_string(fmt::join(secret.keys, ", "))});
  page.table({"NAME", "KEYS"}, std::move(rows), indent);
}

void add_secret(Command& root) {
  Command& secret = root.subcommand("secret", "Keep values for a project's jobs to read by secretKeyRef");
  Command& command = secret.subcommand("set", "Store a secret, replacing all of its keys");
  Options& options = add_verb(command, set);
  command.repeated("KEY", "", "KEY reads the value from standard input; KEY=VALUE shows it to `ps`",
                   onto(options.pairs));
  command.repeated("--from-file", "KEY=FILE", "Read a value from a file", onto(options.files));
  add_verb(secret.subcommand("list", "List a project's secrets and their keys, never their values"), list);
  add_verb(secret.subcommand("delete", "Delete a secret"), remove);
}

}  // namespace npuward
