#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/flags/command.h"

// The options that pick among past runs.
namespace cordon {

// ID or --last.
struct RunChoice {
  std::optional<std::string> id;
  bool last = false;

  void define(Command& command);
  // Empty for the last run. Throws Error if both are given, or, when `required`, neither.
  std::optional<std::string> wanted(bool required = false) const;
};

// --keep and --older-than.
struct Retention {
  std::optional<std::string> keep;
  std::optional<std::string> older_than;
  bool all = false;

  void define(Command& command);
  bool is_given() const { return all || keep || older_than; }
  // Those of `ids` (oldest first) that are not to be kept. Throws Error.
  Strings expired(const Strings& ids) const;
};

// These throw Error, naming `option`.
std::uint64_t parse_count(const std::string& option, const std::string& value);
// A date, a date and time, or an age such as 12h; the result compares with start_time_of().
std::string parse_moment(const std::string& option, const std::string& value);

}  // namespace cordon
