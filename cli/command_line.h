#pragma once

// Commands and their flags. CLI11 is costly to compile, so only command_line.cpp includes it.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/result.h"
#include "config/text.h"
#include "config/time.h"
#include "health/ids.h"

namespace npuward {

constexpr int exit_failure = 1;
constexpr int exit_usage = 64;
constexpr int exit_unreachable = 69;
constexpr int exit_timed_out = 124;

// Ends a command. main() prints the reason and exits with the status.
struct CommandError {
  int status = exit_failure;
  std::string reason;
};

template <class T>
T or_exit(int status, Result<T> result) {
  if (!result) throw CommandError{status, std::move(result.error())};
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// Takes what was typed for a flag, or says why not.
using Setter = std::function<Result<>(const std::string&)>;

// `parse` takes the text and gives a Result.
template <class Target, class Parse>
Setter into(Target& target, Parse parse) {
  return [&target, parse](const std::string& typed) -> Result<> {
    auto value = parse(typed);
    if (!value) return fail(value.error());
    target = *std::move(value);
    return {};
  };
}

template <class Target>
Setter into(Target& target, int least, int most) {
  return into(target, [=](const std::string& typed) { return parse_integer(typed, least, most); });
}

// Refuses an empty word, which is usually an unset shell variable.
Setter into(std::string& target);
Setter onto(std::vector<std::string>& list);
// A project's, or a job's.
Result<std::string> parse_object_name(const std::string& typed);
// "-" stands for standard input.
Result<std::string> parse_input_file(const std::string& typed);
Result<LogicId> parse_chip(const std::string& typed);

class Command {
 public:
  struct Flag {
    std::string names;       // "-o,--output", or "FILE" for a positional argument.
    std::string value_name;  // Empty for a switch.
    std::string help;
    Setter set;
    bool required = false;
    bool repeats = false;

    [[nodiscard]] bool is_option() const { return names.starts_with('-'); }
    [[nodiscard]] std::string_view long_name() const {
      return std::string_view(names).substr(names.find(',') + 1);
    }
  };

  Command(std::string name, std::string summary) : name_(std::move(name)), summary_(std::move(summary)) {}

  // The one of that name, which is added if need be.
  Command& subcommand(std::string name, std::string summary);
  void argument(std::string name, std::string help, Setter set);
  void optional_argument(std::string name, std::string help, Setter set);
  // An option or a last argument that calls `set` for each time that it is given.
  void repeated(std::string names, std::string value_name, std::string help, Setter set);
  void option(std::string names, std::string value_name, std::string help, Setter set);
  void required_option(std::string names, std::string value_name, std::string help, Setter set);
  void toggle(std::string names, std::string help, bool& target);

  // Gives the options for flags to fill in before `run` is called. Its result is the exit status.
  template <class Options>
  Options& runs(int (*run)(const Options&)) {
    const auto options = std::make_shared<Options>();
    run_ = [run, options] { return run(*options); };
    return *options;
  }

  // Runs the command that the arguments name, or prints the help that they ask for.
  [[nodiscard]] int execute(std::vector<std::string> arguments) const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& summary() const { return summary_; }
  [[nodiscard]] const std::vector<Flag>& flags() const { return flags_; }
  [[nodiscard]] const std::vector<std::unique_ptr<Command>>& subcommands() const { return subcommands_; }

 private:
  friend class CommandParser;

  std::string name_;
  std::string summary_;
  std::vector<Flag> flags_;
  std::vector<std::unique_ptr<Command>> subcommands_;
  std::function<int()> run_;
};

// --quiet, --verbose and --debug, which every command takes.
const std::vector<Command::Flag>& common_flags();

}  // namespace npuward
