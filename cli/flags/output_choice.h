#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/flags/command.h"

namespace cordon {

// -o and --json, for a command that makes a file. It goes to standard output unless that is a terminal or holds JSON.
struct OutputChoice {
  std::optional<std::string> path;
  bool json = false;

  void define(Command& command, const std::string& extension);
  using Writer = std::function<void(std::string_view)>;
  // Throws Error.
  void write(const std::string& id, const std::string& extension, const std::function<void(const Writer&)>& make) const;
};

}  // namespace cordon
