// Each shell gets a short script that asks `cordon completions next`, so all three complete alike.
#include <fmt/format.h>

#include <algorithm>

#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "policy/profile/store.h"
#include "policy/rules/guarantees.h"
#include "policy/rules/modes.h"
#include "policy/rules/tiers.h"

namespace cordon {
namespace {

constexpr std::string_view kBashScript = R"script(# bash completion for cordon
_cordon() {
  # bash splits words at = and :, so put those together again.
  local line=${COMP_LINE:0:COMP_POINT} words=() starts=() reply=() i piece
  for ((i = 0; i <= COMP_CWORD; i++)); do
    if [[ $i == 0 || $line == [[:space:]]* ]]; then words+=("") starts+=("$i"); fi
    line=${line#"${line%%[![:space:]]*}"}
    piece=${line:0:${#COMP_WORDS[i]}}
    words[-1]+=$piece
    line=${line:${#piece}}
  done
  mapfile -t reply < <("${1/#\~/$HOME}" completions next -- "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${reply[0]-} in
    words) for piece in "${reply[@]:1}"; do COMPREPLY+=("${piece%%$'\t'*}"); done ;;
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    command)
      if declare -F _command_offset >/dev/null; then
        _command_offset "${starts[reply[1] + 1]}"
      elif ((reply[1] + 2 == ${#words[@]})); then
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
      else
        compopt -o default
      fi
      ;;
  esac
}
complete -F _cordon cordon
)script";

constexpr std::string_view kZshScript = R"script(#compdef cordon
_cordon() {
  local -a answer
  answer=("${(@f)$(${(Q)~words[1]} completions next -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  [[ $answer[1] == command ]] || compset -P 1 '--[^=]#='
  case $answer[1] in
    words)
      shift answer
      answer=("${(@)${(@)answer//:/\\:}/$'\t'/:}")
      _describe cordon answer
      ;;
    files) _files ;;
    directories) _files -/ ;;
    command)
      shift $((answer[2] + 1)) words
      ((CURRENT -= answer[2] + 1))
      _normal
      ;;
  esac
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _cordon "$@"; else compdef _cordon cordon; fi
)script";

constexpr std::string_view kFishScript = R"script(# fish completion for cordon
function __cordon_complete
    set -l words (commandline -opc)[2..]
    set -l current (commandline -ct)
    set -l answer (cordon completions next -- $words "$current" 2>/dev/null)
    set -l option (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    switch "$answer[1]"
        case words
            string join \n -- "$option"$answer[2..]
        case files
            string join \n -- "$option"(__fish_complete_path "$value")
        case directories
            string join \n -- "$option"(__fish_complete_directories "$value")
        case command
            set -l line (string escape -- $words[(math $answer[2] + 1)..]) "$current"
            complete -C "$line"
    end
end
complete -c cordon -f -a '(__cordon_complete)'
)script";

struct Choice {
  std::string word;
  std::string help;
};
using Choices = std::vector<Choice>;

// Where the words before the cursor have led.
struct Position {
  const Command* command;
  const OptionSpec* awaited = nullptr;  // the option whose value comes next
  std::size_t positionals = 0;
  std::optional<std::size_t> command_start;  // the index at which the confined command's own words begin
};

const OptionSpec* option_named(const Command& command, const std::string& name) {
  const auto found = std::ranges::find_if(command.options, [&](const OptionSpec& option) {
    return std::ranges::count(split(option.names, ','), name) > 0;
  });
  return found == command.options.end() ? nullptr : &*found;
}

Position follow(const Command& root, const Strings& words) {
  Position at{&root};
  std::size_t values_left = 0;
  for (std::size_t i = 0; i < words.size() && !at.command_start; ++i) {
    const std::string& word = words[i];
    const auto& children = at.command->subcommands;
    const auto child = std::ranges::find(children, word, [](const auto& command) { return command->name; });
    if (values_left > 0) {
      --values_left;
    } else if (word.starts_with('-') && word != "--") {
      at.awaited = option_named(*at.command, word);
      values_left = at.awaited == nullptr ? 0 : at.awaited->arity;
    } else if (child != children.end()) {
      at.command = child->get();
    } else if (at.command->command_line != nullptr) {
      at.command_start = word == "--" ? i + 1 : i;
    } else if (word != "--") {
      ++at.positionals;
    }
  }
  if (values_left == 0) at.awaited = nullptr;
  return at;
}

// The choices for a value, known by the name that --help gives it.
Choices values_of(const OptionSpec& option) {
  Choices choices;
  const auto add = [&](std::string_view word, std::string_view help) {
    choices.push_back({std::string(word), std::string(help)});
  };
  const std::string& kind = option.value_name;
  if (kind == "MODE") {
    for (const ModeInfo& mode : kModes) add(mode.name, "writes " + std::string(mode.writes));
  } else if (kind == "TIER") {
    for (const TierInfo& tier : tier_table()) add(tier.name, tier.summary);
  } else if (kind == "GUARANTEE") {
    for (const GuaranteeInfo& guarantee : kGuarantees) add(guarantee.name, guarantee.promise);
  } else if (kind == "LEVEL") {
    for (const Watch watch : {Watch::none, Watch::writes, Watch::refusals, Watch::all}) add(watch_name(watch), "");
  } else if (kind == "GROUP") {
    for (const std::string& group : group_names()) add(group, "");
  } else if (kind == "PROFILE" || kind == "NAME|FILE" || kind == "OLD" || kind == "NEW") {
    for (const ProfileLocation& profile : list_profiles(HostEnv::capture())) {
      if (is_profile_name(profile.name)) add(profile.name, profile.place);
    }
  }
  return choices;
}

std::string offer(const Choices& choices, std::string_view prefix) {
  std::string lines;
  for (const Choice& choice : choices) {
    if (choice.word.starts_with(prefix)) lines += choice.word + "\t" + choice.help + "\n";
  }
  return lines;
}

std::string complete_value(const OptionSpec& option, std::string_view prefix) {
  const Choices choices = values_of(option);
  if (const std::string lines = offer(choices, prefix); !lines.empty()) return "words\n" + lines;
  const std::string& kind = option.value_name;
  if (kind == "DIR" || kind == "WORKSPACE") return "directories\n";
  const bool takes_path = contains(kind, "FILE") || contains(kind, "PATH") || kind == "PEM" || kind == "PROGRAM" ||
                          kind == "OLD" || kind == "NEW";
  return takes_path ? "files\n" : "words\n";
}

std::string complete_option(const Command& command, const std::string& current) {
  if (const std::size_t equals = current.find('='); equals != std::string::npos) {
    const OptionSpec* option = option_named(command, current.substr(0, equals));
    return option == nullptr ? "words\n" : complete_value(*option, current.substr(equals + 1));
  }
  Choices choices{{"--help", "Print help"}};
  for (const OptionSpec& option : command.options) {
    for (const std::string& name : split(option.names, ',')) choices.push_back({name, option.help});
  }
  return "words\n" + offer(choices, current);
}

// The first line is `words` (then a word, a tab and its help on each line), `files`, `directories`,
// or `command` (then the number of words before the confined command).
std::string complete(const Command& root, const Strings& before, const std::string& current) {
  const Position at = follow(root, before);
  if (at.command_start) return fmt::format("command\n{}\n", *at.command_start);
  if (at.awaited != nullptr) return complete_value(*at.awaited, current);
  if (current.starts_with('-')) return complete_option(*at.command, current);
  if (at.command->command_line != nullptr) return fmt::format("command\n{}\n", before.size());
  std::size_t passed = 0;
  for (const OptionSpec& option : at.command->options) {
    if (option.positional() && (option.repeatable || passed++ == at.positionals))
      return complete_value(option, current);
  }
  Choices choices;
  for (const auto& child : at.command->subcommands) choices.push_back({child->name, child->summary});
  return "words\n" + offer(choices, current);
}

void define(Command& command) {
  command.examples = {"source <(cordon completions bash)",
                      "cordon completions fish > ~/.config/fish/completions/cordon.fish"};
  const auto add_shell = [&](const std::string& shell, std::string_view script) {
    command.subcommand(shell, "Print the completion script for " + shell).action = [script] {
      print(script);
      return 0;
    };
  };
  add_shell("bash", kBashScript);
  add_shell("zsh", kZshScript);
  add_shell("fish", kFishScript);

  auto& words = command.make_state<Strings>();
  Command& next = command.subcommand("next", "Say how the last of these arguments could end; the scripts call this");
  next.command_line = &words;
  next.action = [&words] {
    if (words.empty()) words.emplace_back();
    print(complete(describe_commands(), {words.begin(), words.end() - 1}, words.back()));
    return 0;
  };
}

const Subcommand kCompletions{"completions", "Print a completion script for bash, zsh or fish", define};

}  // namespace
}  // namespace cordon
