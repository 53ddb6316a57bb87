// The one file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "base/error.h"
#include "cli/flags/command.h"
#include "cli/flags/nono_spellings.h"
#include "cli/output/output.h"

namespace cordon {
namespace {

const OptionSpec* find_option(const Command& command, const std::string& name) {
  for (const OptionSpec& option : command.options) {
    if (contains("," + option.names + ",", "," + name + ",")) return &option;
  }
  return nullptr;
}

[[noreturn]] void refuse_unknown(const std::string& what, const std::string& word, const Strings& known,
                                 const std::string& usage) {
  if (const auto stand_in = stand_in_for(word)) throw Error("usage", "unknown " + what + " " + word, *stand_in);
  const auto guess = nearest(word, known);
  throw Error("usage", "unknown " + what + " " + word,
              (guess ? "did you mean " + *guess + "? " : "") + "see `" + usage + " --help`");
}

const Command& find_subcommand(const Command& command, const std::string& word, const std::string& usage) {
  Strings names;
  for (const auto& child : command.subcommands) {
    if (child->name == word) return *child;
    names.push_back(child->name);
  }
  refuse_unknown("command", word, names, usage);
}

// How many of the following words belong to the option `word`.
std::size_t values_after(const Command& command, const std::string& word, const std::string& usage) {
  if (word == "-h" || word == "--help" || word == "--version") return 0;
  const bool is_long = word.starts_with("--");
  const std::string name = is_long ? word.substr(0, word.find('=')) : word.substr(0, 2);
  const OptionSpec* option = find_option(command, name);
  if (option == nullptr) {
    Strings names;
    for (const OptionSpec& known : command.options)
      std::ranges::move(split(known.names, ','), std::back_inserter(names));
    refuse_unknown("option", name, names, usage);
  }
  if (name == word) return option->arity;
  if (option->arity > 0) return option->arity - 1;
  return is_long ? 0 : values_after(command, "-" + word.substr(2), usage);
}

void add_option(CLI::App& app, const OptionSpec& spec) {
  if (spec.arity == 0) {
    app.add_flag_callback(spec.names, [&spec] { spec.store({}); }, spec.help);
    return;
  }
  const auto store = [&spec](const CLI::results_t& values) {
    spec.store(values);
    return true;
  };
  CLI::Option* option = app.add_option(spec.names, store, spec.help)->type_size(static_cast<int>(spec.arity));
  option->type_name(spec.positional() ? "" : spec.value_name)->required(spec.required);
  option->multi_option_policy(spec.repeatable ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::TakeLast);
  if (spec.repeatable && spec.positional()) option->expected(0, CLI::detail::expected_max_vector_size);
  option->allow_extra_args(spec.repeatable && spec.positional());
}

// CLI11 lists groups, and the commands in each, in the order in which they are added.
void add_grouped_commands(CLI::App& app, const Command& root) {
  constexpr std::array kHeadings{"Start something", "While it runs", "Afterwards", "Decide what is allowed",
                                 "This machine"};
  std::vector<const Command*> commands;
  for (const auto& child : root.subcommands) commands.push_back(child.get());
  std::ranges::stable_sort(commands, {},
                           [](const Command* each) { return std::pair(each->group, each->name != "run"); });
  for (const Command* each : commands)
    app.add_subcommand(each->name, each->summary)->group(kHeadings.at(static_cast<std::size_t>(each->group)));
}

// `given` limits the options to those that may be in use: CLI11 compares each new option with all the others.
void describe(CLI::App& app, const Command& command, const std::vector<const OptionSpec*>* given) {
  for (const OptionSpec& spec : command.options) {
    if (given == nullptr || spec.positional() || std::ranges::count(*given, &spec) > 0) add_option(app, spec);
  }
  std::string footer = command.command_line != nullptr ? "The command and its arguments follow the options.\n\n" : "";
  if (!command.examples.empty()) footer += "Examples:\n  " + join(command.examples, "\n  ");
  app.footer(footer);
  app.get_formatter()->column_width(36);
}

}  // namespace

int dispatch(Strings arguments) {
  // nono takes this one before the command too.
  const bool silent = arguments.size() > 1 && (arguments[0] == "--silent" || arguments[0] == "-s");
  if (silent) arguments.erase(arguments.begin());
  if (!arguments.empty()) arguments[0] = own_spelling(arguments[0]);
  const Command root = describe_commands(arguments.empty() ? "" : arguments[0]);
  const Command* command = &root;
  std::string usage = "cordon";
  auto word = arguments.begin();
  while (word != arguments.end() && !command->subcommands.empty() && !word->starts_with('-')) {
    command = &find_subcommand(*command, *word++, usage);
    usage += " " + command->name;
  }

  if (silent && find_option(*command, "--silent") != nullptr) word = arguments.insert(word, "--silent");

  // Find where cordon's options end, so that the parser never sees the command's own arguments.
  const auto first = word;
  std::vector<const OptionSpec*> given;
  bool needs_every_option = !command->action;
  for (; word != arguments.end() && *word != "--"; ++word) {
    if (word->size() < 2 || !word->starts_with('-')) {
      if (command->command_line != nullptr) break;
      continue;
    }
    if (const std::string own = own_spelling(*word); find_option(*command, own.substr(0, own.find('='))) != nullptr)
      *word = own;
    const OptionSpec* spec = find_option(*command, *word);
    if (spec != nullptr && !spec->implied.empty() && (word + 1 == arguments.end() || word[1].starts_with('-')))
      *word += "=" + spec->implied;
    const auto values = static_cast<std::ptrdiff_t>(values_after(*command, *word, usage));
    given.push_back(find_option(*command, *word));
    needs_every_option = needs_every_option || given.back() == nullptr;
    word += std::min(values, arguments.end() - word - 1);
  }
  Strings own(first, command->command_line != nullptr ? word : arguments.end());
  if (command->command_line != nullptr) {
    command->command_line->assign(word != arguments.end() && *word == "--" ? word + 1 : word, arguments.end());
  }

  CLI::App app(command->summary, usage);
  if (command == &root) {
    app.set_version_flag("--version", "cordon " CORDON_VERSION);
    add_grouped_commands(app, root);
  } else {
    for (const auto& child : command->subcommands) app.add_subcommand(child->name, child->summary);
  }
  describe(app, *command, needs_every_option ? nullptr : &given);
  try {
    std::ranges::reverse(own);
    app.parse(own);
  } catch (const CLI::CallForVersion& version) {
    print_line(version.what());
    return 0;
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return 0;
  } catch (const CLI::ParseError& error) {
    throw Error("usage", error.what(), "see `" + usage + " --help`");
  }
  if (command->action) return command->action();
  print_stderr(app.help());
  return kExitRefused;
}

}  // namespace cordon
