#include "cli/flags/command.h"

#include <algorithm>

namespace cordon {
namespace {

const Subcommand* registered = nullptr;

}  // namespace

Command& Command::subcommand(std::string subcommand_name, std::string subcommand_summary) {
  Command& child = *subcommands.emplace_back(std::make_unique<Command>());
  child.name = std::move(subcommand_name);
  child.summary = std::move(subcommand_summary);
  return child;
}

void Command::flag(std::string names, bool& target, std::string help) {
  options.push_back(
      {.names = std::move(names), .help = std::move(help), .store = [&target](const Strings&) { target = true; }});
}

void Command::option(std::string names, std::string value_name, std::optional<std::string>& target, std::string help) {
  options.push_back({.names = std::move(names),
                     .value_name = std::move(value_name),
                     .help = std::move(help),
                     .arity = 1,
                     .store = [&target](const Strings& values) { target = values.back(); }});
}

void Command::repeated(std::string names, std::string value_name, Strings& target, std::string help,
                       std::size_t arity) {
  options.push_back({.names = std::move(names),
                     .value_name = std::move(value_name),
                     .help = std::move(help),
                     .arity = arity,
                     .repeatable = true,
                     .store = [&target](const Strings& values) { target = values; }});
}

void Command::positional(std::string value_name, std::optional<std::string>& target, std::string help, bool required) {
  std::string names = value_name;
  option(std::move(names), std::move(value_name), target, std::move(help));
  options.back().required = required;
}

void Command::positionals(std::string value_name, Strings& target, std::string help) {
  std::string names = value_name;
  repeated(std::move(names), std::move(value_name), target, std::move(help));
}

Subcommand::Subcommand(const char* its_name, const char* its_summary, void (*its_define)(Command&),
                       HelpGroup its_group) noexcept
    : name(its_name), summary(its_summary), define(its_define), group(its_group), next(registered) {
  registered = this;
}

Command describe_commands(const std::string& only) {
  std::vector<const Subcommand*> chosen;
  for (const Subcommand* entry = registered; entry != nullptr; entry = entry->next) chosen.push_back(entry);
  const auto named = std::ranges::find_if(chosen, [&](const Subcommand* entry) { return entry->name == only; });
  if (named != chosen.end()) chosen = {*named};
  std::ranges::sort(chosen, {}, [](const Subcommand* entry) { return std::string_view(entry->name); });

  Command root;
  root.name = "cordon";
  root.summary = "Let a command work in its project and touch nothing else.";
  root.examples = {"cordon run -- claude", "cordon why --path ~/.ssh --op read", "cordon audit verify --last"};
  for (const Subcommand* entry : chosen) {
    Command& command = root.subcommand(entry->name, entry->summary);
    command.group = entry->group;
    entry->define(command);
  }
  return root;
}

}  // namespace cordon
