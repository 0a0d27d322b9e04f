#include "cli/completion.h"

#include <algorithm>
#include <array>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "config/run_flags.h"
#include "health/text.h"

namespace npuward {
namespace {

constexpr Duration patience = 1s;

enum class Shell { bash, zsh, fish };
NPUWARD_NAMES(Shell, "bash", "zsh", "fish")

// They hold no command's name, so an installed one never goes stale.
constexpr auto scripts = std::to_array<std::string_view>({
    R"(_npuward() {
  mapfile -t COMPREPLY < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
}
complete -o default -F _npuward npuward
)",
    R"zsh(#compdef npuward
_npuward() {
  local -a found
  found=(${(f)"$(${words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  found=("${(@)found/$'\t'/:}")
  if (( $#found )); then _describe npuward found; else _files; fi
}
if [[ $funcstack[1] == _npuward ]]; then _npuward; else compdef _npuward npuward; fi
)zsh",
    R"(function __npuward_complete
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  set -l found ($words[1] __complete $words[2..] "$current" 2>/dev/null)
  if set -q found[1]
    printf '%s\n' $found
  else
    __fish_complete_path "$current"
  end
end
complete -c npuward -f -a '(__npuward_complete)'
)"});

using Words = std::vector<std::string>;

Words names_in_cluster(std::string_view kind, const ClusterOptions& options) {
  Words names;
  try {
    Cluster cluster(options);
    cluster.outlast_restarts(std::chrono::steady_clock::now() + patience);
    const auto gather = [&](const auto& views) {
      for (const auto& view : views) names.push_back(view.name);
    };
    if (kind == "JOB") gather(cluster.ask(ListJobs{options.project}).jobs);
    if (kind == "NODE") gather(cluster.ask(ListNodes{}).nodes);
    if (kind == "PROJECT") gather(cluster.ask(ListProjects{}).projects);
  } catch (const CommandError&) {
    return {};  // A prompt is no place for a complaint.
  }
  return names;
}

Words values_of(std::string_view kind, const ClusterOptions& options) {
  const auto as_words = [](const auto& names) { return Words(names.begin(), names.end()); };
  if (kind == "FORMAT") return as_words(names_of(Format{}));
  if (kind == "SHELL") return as_words(names_of(Shell{}));
  return kind == "JOB" || kind == "NODE" || kind == "PROJECT" ? names_in_cluster(kind, options) : Words{};
}

// Where the words before the cursor have led.
struct Position {
  const Command* command = nullptr;
  const Command::Flag* awaiting = nullptr;  // An option that has yet to get its value.
  std::size_t arguments = 0;
  ClusterOptions cluster;

  void pass(const std::string& word) {
    if (word == "=") return;  // Bash makes it a word of its own.
    if (const Command::Flag* option = std::exchange(awaiting, nullptr)) {
      if (option->long_name() == "--config") cluster.config = word;
      if (option->long_name() == "--project") cluster.project = word;
    } else if (word.starts_with('-')) {
      for (const Command::Flag& flag : command->flags()) {
        if (!flag.value_name.empty() && std::ranges::count(text::split(flag.names, ','), word) > 0)
          awaiting = &flag;
      }
    } else {
      const auto& subs = command->subcommands();
      const auto sub = std::ranges::find(subs, word, &Command::name);
      if (sub != subs.end()) command = sub->get();
      if (sub == subs.end()) ++arguments;
    }
  }
};

Words options_of(const Command& command) {
  Words found{"--help"};
  if (command.name() == "run") {  // It has a parser of its own.
    const std::string help = run_help();
    for (const std::string_view line : text::lines(help)) {
      if (line.starts_with("--")) found.emplace_back(text::words(line).front());
    }
    return found;
  }
  for (const auto* flags : {&command.flags(), &common_flags()}) {
    for (const Command::Flag& flag : *flags) {
      if (flag.is_option()) found.push_back(std::string(flag.long_name()).append("\t").append(flag.help));
    }
  }
  return found;
}

Words candidates(const Position& at, std::string_view typed) {
  if (at.awaiting != nullptr) return values_of(at.awaiting->value_name, at.cluster);
  if (typed.starts_with('-')) return options_of(*at.command);
  Words found;
  for (const auto& sub : at.command->subcommands()) found.push_back(sub->name() + '\t' + sub->summary());
  std::size_t place = 0;
  for (const Command::Flag& flag : at.command->flags()) {
    if (!flag.is_option() && place++ == at.arguments) return values_of(flag.names, at.cluster);
  }
  return found;
}

struct Options {
  Shell shell = Shell::bash;
};

int print_script(const Options& options) {
  print_text(scripts.at(static_cast<std::size_t>(options.shell)));
  return 0;
}

}  // namespace

std::vector<std::string> completions(const Command& root, const std::vector<std::string>& words) {
  Position at{.command = &root};
  for (std::size_t index = 0; index + 1 < words.size(); ++index) at.pass(words[index]);
  const std::string typed = words.empty() || words.back() == "=" ? "" : words.back();
  Words found = candidates(at, typed);
  std::erase_if(found, [&](const std::string& each) { return !each.starts_with(typed); });
  return found;
}

void add_completion(Command& root) {
  Command& command = root.subcommand("completion", "Print the script that completes commands in a shell");
  command.argument("SHELL", "bash, zsh or fish", into(command.runs(print_script).shell, parse_name<Shell>));
}

}  // namespace npuward
