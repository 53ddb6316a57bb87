#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

namespace cordon {

struct OptionSpec {
  std::string names;       // "-p,--profile", or a bare name for a positional
  std::string value_name;  // empty for a flag
  std::string help;
  std::size_t arity = 0;  // values for each use
  bool repeatable = false;
  bool required = false;
  std::function<void(const Strings&)> store;
  std::string implied;  // its value if another option, or nothing, follows it

  bool positional() const { return !names.starts_with('-'); }
};

// The headings of `cordon --help`, in their order.
enum class HelpGroup : std::uint8_t { start, during, after, policy, machine };

// The description of one command. The parser, --help, the man page and the completions are all made from it.
struct Command {
  std::string name;
  std::string summary;
  HelpGroup group = HelpGroup::machine;  // of a top-level command
  Strings examples;
  std::vector<OptionSpec> options;
  std::vector<std::unique_ptr<Command>> subcommands;
  Strings* command_line = nullptr;  // receives everything from the first positional or `--` on, untouched
  std::function<int()> action;      // returns the exit status

  Command& subcommand(std::string subcommand_name, std::string subcommand_summary);
  void flag(std::string names, bool& target, std::string help);
  void option(std::string names, std::string value_name, std::optional<std::string>& target, std::string help);
  void repeated(std::string names, std::string value_name, Strings& target, std::string help, std::size_t arity = 1);
  void positional(std::string value_name, std::optional<std::string>& target, std::string help, bool required = false);
  void positionals(std::string value_name, Strings& target, std::string help);

  // Storage for parsed values that lives as long as the command.
  template <typename T>
  T& make_state() {
    auto state = std::make_shared<T>();
    states_.push_back(state);
    return *state;
  }

 private:
  std::vector<std::shared_ptr<void>> states_;
};

// A top-level subcommand. Each file of cli/ holds one as a constant; `define` runs only if it is needed.
struct Subcommand {
  Subcommand(const char* its_name, const char* its_summary, void (*its_define)(Command&),
             HelpGroup its_group = HelpGroup::machine) noexcept;

  const char* name;
  const char* summary;
  void (*define)(Command&);
  HelpGroup group;
  const Subcommand* next;
};

// The whole tree, or with `only` naming a subcommand just that branch.
Command describe_commands(const std::string& only = "");

// Parses `arguments` (without the program's name) and runs the chosen action. Throws Error.
int dispatch(Strings arguments);

}  // namespace cordon
