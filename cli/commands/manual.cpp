// The man page, made from the command tree.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "policy/rules/guarantees.h"
#include "policy/rules/modes.h"

namespace cordon {
namespace {

struct Item {
  std::string_view term;
  std::string_view meaning;
};

constexpr Item kStatuses[] = {
    {"124", "The run reached its --timeout."},
    {"125", "cordon refused, or failed before the command started."},
    {"126", "The command was denied, or is not executable."},
    {"127", "The command was not found."},
    {"128+N", "Signal N ended the command."},
};

constexpr Item kVariables[] = {
    {"CORDON_SANDBOX", "Set inside a sandbox, to its mode."},
    {"NO_COLOR", "Turns colour off."},
};

constexpr Item kFiles[] = {
    {"$XDG_CONFIG_HOME/cordon/", "config.json and profiles/; by default in ~/.config. No sandbox can write it."},
    {".cordon.json", "A project's policy. It does nothing until `cordon trust`."},
    {"/etc/cordon/", "policy.json and policy.d/: the administrator's limits on every run."},
    {"$XDG_STATE_HOME/cordon/", "Records and keys; by default in ~/.local/state. No sandbox can read or write it."},
};

// One line of text. roff would otherwise set dashes and quotes as characters that a shell does not take.
std::string roff_line(std::string_view text) {
  static const std::map<char, std::string_view> escapes{{'\\', "\\e"},  {'-', "\\-"},   {'\'', "\\(aq"},
                                                        {'`', "\\(ga"}, {'~', "\\(ti"}, {'^', "\\(ha"}};
  std::string line = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) line += escapes.contains(c) ? escapes.at(c) : std::string_view(&c, 1);
  return line + "\n";
}

std::string item(std::string_view term, std::string_view meaning) {
  return ".TP\n.B\n" + roff_line(term) + roff_line(meaning);
}

std::string items(std::span<const Item> list) {
  std::string text;
  for (const Item& entry : list) text += item(entry.term, entry.meaning);
  return text;
}

std::string examples(const Command& command) {
  if (command.examples.empty()) return "";
  std::string text = ".PP\n.RS 4\n.EX\n";
  for (const std::string& example : command.examples) text += roff_line(example);
  return text + ".EE\n.RE\n";
}

std::string synopsis(const Command& command, std::string line) {
  if (!command.options.empty()) line += " [OPTIONS]";
  for (const OptionSpec& option : command.options) {
    if (!option.positional()) continue;
    const std::string name = option.value_name + (option.repeatable ? "..." : "");
    line += option.required ? " " + name : " [" + name + "]";
  }
  if (!command.subcommands.empty()) line += " SUBCOMMAND";
  return command.command_line != nullptr ? line + " [--] COMMAND..." : line;
}

// Options that `run` has too are named and not explained again: most commands take dozens of them.
std::string options(const Command& command, const Command& run) {
  std::string text;
  Strings shared;
  for (const OptionSpec& option : command.options) {
    const auto is_same = [&](const OptionSpec& other) {
      return other.names == option.names && other.help == option.help;
    };
    const Strings names = split(option.names, ',');
    if (&command != &run && std::ranges::any_of(run.options, is_same)) {
      shared.push_back(names.back());
    } else {
      const bool has_value = !option.positional() && option.arity > 0;
      text += item(join(names, ", ") + (has_value ? " " + option.value_name : ""), option.help);
    }
  }
  return shared.empty() ? text : text + ".PP\n" + roff_line("As for cordon run: " + join(shared, ", ") + ".");
}

std::string section(const Command& command, const std::string& parent, const Command& run) {
  const std::string path = parent + " " + command.name;
  std::string text = ".SS " + roff_line(synopsis(command, path)) + roff_line(command.summary + ".") +
                     options(command, run) + examples(command);
  for (const auto& child : command.subcommands) text += section(*child, path, run);
  return text;
}

std::string manual() {
  const Command root = describe_commands();
  const Command& run = **std::ranges::find(root.subcommands, "run", [](const auto& child) { return child->name; });
  std::string page = ".TH CORDON 1 \"\" \"cordon " CORDON_VERSION "\" \"User Commands\"\n.nh\n.ad l\n";
  page += ".SH NAME\n" + roff_line("cordon - let a command work in its project and touch nothing else");
  page += ".SH SYNOPSIS\n" + roff_line(synopsis(run, "cordon run")) + ".br\ncordon SUBCOMMAND ...\n";
  page += ".SH DESCRIPTION\n" +
          roff_line(
              "cordon confines a command with Landlock and seccomp, says what it was refused, and leaves a "
              "signed record. It needs no root and no daemon. The network is off unless a flag or a profile "
              "opens it. Every subcommand takes --help.") +
          examples(root);
  page += ".SH MODES\n";
  for (const ModeInfo& mode : kModes)
    page += item(mode.name, fmt::format("Reads {}. Writes {}.", mode.reads, mode.writes));
  page +=
      ".SH GUARANTEES\n" +
      roff_line("If the host cannot give one that the policy needs, cordon refuses to run, unless --waive names it.");
  for (const GuaranteeInfo& guarantee : kGuarantees) page += item(guarantee.name, guarantee.promise);
  page += ".SH COMMANDS\n" + section(run, root.name, run);
  for (const auto& child : root.subcommands) {
    if (child.get() != &run) page += section(*child, root.name, run);
  }
  page += ".SH EXIT STATUS\nA run exits with the status of its command, or:\n" + items(kStatuses);
  page += ".SH ENVIRONMENT\n" + items(kVariables) + ".SH FILES\n" + items(kFiles);
  return page + ".SH SEE ALSO\n.BR landlock (7),\n.BR seccomp_unotify (2),\nand the pages in share/doc/cordon.\n";
}

void define(Command& command) {
  command.examples = {"cordon manual | man -l -"};
  command.action = [] {
    print(manual());
    return 0;
  };
}

const Subcommand kManual{"manual", "Print the man page, as roff", define};

}  // namespace
}  // namespace cordon
