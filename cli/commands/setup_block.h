#pragma once

#include <optional>
#include <string>

#include "base/text.h"

// The lines that `cordon setup` keeps in a shell's start-up file. Nothing here looks at the disk.
namespace cordon {

using StartupText = std::optional<std::string>;  // empty if there is no file

// Code for bash, zsh or fish that makes each of `agents` start in `program`. Throws Error.
std::string agent_functions(const std::string& shell, const std::string& program, const Strings& agents);

// Both throw Error if the block that is there has been edited. Taking a block out undoes putting it in, byte for byte.
std::string with_setup_block(const StartupText& text, const std::string& code);
StartupText without_setup_block(const StartupText& text);
// Those that the block starts in cordon. Throws as the two above do.
Strings agents_in_setup_block(const StartupText& text);

}  // namespace cordon
