#include "cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "cli/verbosity.h"
#include "config/job_spec.h"

namespace npuward {

class CommandParser {
 public:
  explicit CommandParser(const Command& root) : root_(root), app_(root.summary_, root.name_) {
    app_.set_version_flag("--version", root.name_ + " " NPUWARD_VERSION);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    declare(root, app_);
  }

  int execute(std::vector<std::string> arguments) {
    std::ranges::reverse(arguments);
    std::string complaint;
    try {
      app_.parse(arguments);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      complaint = error.what();
    }
    return dispatch(root_, app_, root_.name_, complaint);
  }

 private:
  static void declare(const Command& command, CLI::App& app) {
    for (const Command::Flag& flag : command.flags_) declare(flag, app);
    for (const Command::Flag& flag : common_flags()) declare(flag, app);
    app.require_subcommand(0, 1);
    for (const auto& sub : command.subcommands_) {
      declare(*sub, *app.add_subcommand(sub->name_, sub->summary_)->group("Commands"));
    }
  }

  static void declare(const Command::Flag& flag, CLI::App& app) {
    const auto set = [&flag](const CLI::results_t& typed) {
      for (const std::string& value : typed) {
        const auto accepted = flag.set(value);
        if (!accepted) throw CLI::ValidationError(std::string(flag.long_name()), accepted.error());
      }
      return true;
    };
    CLI::Option* option = app.add_option(flag.names, CLI::callback_t(set), flag.help);
    option->required(flag.required);
    if (flag.repeats && !flag.is_option()) option->expected(1, -1)->allow_extra_args();
    option->multi_option_policy(flag.repeats ? CLI::MultiOptionPolicy::TakeAll
                                             : CLI::MultiOptionPolicy::TakeLast);
    if (!flag.is_option()) return;
    if (flag.value_name.empty()) option->expected(0);
    option->type_name(flag.value_name);
  }

  static int run(const Command& command, const std::string& path) {
    const auto start = std::chrono::steady_clock::now();
    trace(Verbosity::debug, path + ", version " NPUWARD_VERSION);
    const int status = command.run_();
    const auto spent = std::chrono::floor<Duration>(std::chrono::steady_clock::now() - start);
    trace(Verbosity::verbose, "exit status " + std::to_string(status) + " after " + format_duration(spent));
    return status;
  }

  // Follows the commands that were recognised, so that a complaint points to the right help.
  static int dispatch(const Command& command, const CLI::App& app, const std::string& path,
                      std::string complaint) {
    std::vector<std::string_view> names;
    for (const auto& sub : command.subcommands_) {
      const CLI::App& sub_app = *app.get_subcommand(sub->name_);
      if (sub_app.parsed()) return dispatch(*sub, sub_app, path + ' ' + sub->name_, std::move(complaint));
      names.push_back(sub->name_);
    }
    if (command.run_ && complaint.empty()) return run(command, path);
    const std::vector<std::string> extras = app.remaining();
    if (!names.empty() && extras.empty() && complaint.empty()) {
      std::cerr << app.help(path.substr(0, path.size() - std::min(path.size(), command.name_.size() + 1)));
      return exit_usage;
    }
    if (!extras.empty()) complaint = unexpected(extras.front(), command, names);
    throw CommandError{exit_usage, complaint + "\nSee `" + path + " --help`."};
  }

  static std::string unexpected(const std::string& typed, const Command& command,
                                std::vector<std::string_view> names) {
    if (!typed.starts_with('-')) {
      return (names.empty() ? "unexpected argument " : "unknown command ") + in_quotes(typed) +
             suggestion(typed, names);
    }
    names.clear();
    for (const auto* flags : {&command.flags_, &common_flags()}) {
      for (const Command::Flag& flag : *flags) names.push_back(flag.long_name());
    }
    const std::string name = typed.substr(0, typed.find('='));  // What follows may be a secret.
    return "unknown option " + in_quotes(name) + suggestion(name, names);
  }

  const Command& root_;
  CLI::App app_;
};

Setter into(std::string& target) {
  return into(target, [](const std::string& typed) -> Result<std::string> {
    if (typed.empty()) return fail("it cannot be empty");
    return typed;
  });
}

Setter onto(std::vector<std::string>& list) {
  return [&list](const std::string& typed) -> Result<> {
    list.push_back(typed);
    return {};
  };
}

Result<std::string> parse_object_name(const std::string& typed) {
  return check_name(typed).map([&] { return typed; });
}

const std::vector<Command::Flag>& common_flags() {
  const auto choose = [](Verbosity level) -> Setter {
    return [level](const std::string& typed) {
      return parse_switch(typed).map([&](bool is_on) {
        if (is_on) set_verbosity(level);
      });
    };
  };
  static const std::vector<Command::Flag> flags{
      {"-q,--quiet", "", "No warnings or confirmations; lists give names alone", choose(Verbosity::quiet)},
      {"-v,--verbose", "", "Show more, and say what is being done", choose(Verbosity::verbose)},
      {"--debug", "", "Also print each message to and from the controller", choose(Verbosity::debug)}};
  return flags;
}

Result<std::string> parse_input_file(const std::string& typed) { return typed == "-" ? "/dev/stdin" : typed; }

Result<LogicId> parse_chip(const std::string& typed) {
  constexpr int highest_id = 1023;
  return parse_integer(typed, 0, highest_id).map([](int id) { return LogicId{id}; });
}

Command& Command::subcommand(std::string name, std::string summary) {
  if (const auto known = std::ranges::find(subcommands_, name, &Command::name); known != subcommands_.end())
    return **known;
  return *subcommands_.emplace_back(std::make_unique<Command>(std::move(name), std::move(summary)));
}

void Command::argument(std::string name, std::string help, Setter set) {
  required_option(std::move(name), "", std::move(help), std::move(set));
}

void Command::optional_argument(std::string name, std::string help, Setter set) {
  option(std::move(name), "", std::move(help), std::move(set));
}

void Command::repeated(std::string names, std::string value_name, std::string help, Setter set) {
  option(std::move(names), std::move(value_name), std::move(help), std::move(set));
  flags_.back().repeats = true;
}

void Command::option(std::string names, std::string value_name, std::string help, Setter set) {
  flags_.push_back({std::move(names), std::move(value_name), std::move(help), std::move(set)});
}

void Command::required_option(std::string names, std::string value_name, std::string help, Setter set) {
  option(std::move(names), std::move(value_name), std::move(help), std::move(set));
  flags_.back().required = true;
}

void Command::toggle(std::string names, std::string help, bool& target) {
  option(std::move(names), "", std::move(help), into(target, parse_switch));
}

int Command::execute(std::vector<std::string> arguments) const {
  return CommandParser(*this).execute(std::move(arguments));
}

}  // namespace npuward
