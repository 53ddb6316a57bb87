#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

// Whose writes to a path that is protected by default are held instead of refused. A program can claim any name, and
// gains only that its change waits for `cordon review`.
namespace cordon {

// Why a protected file may not change in this way, or nothing if the change is harmless.
using HeldJudge = std::optional<std::string> (*)(std::string_view before, std::string_view after);

// A file in which a program saves its settings. A harmless change is applied, and any other is held.
struct SettingsFile {
  std::string_view ending;  // of the path, from a slash on
  std::string_view program;
  HeldJudge judge;
};
const SettingsFile* find_settings_file(std::string_view path);

// Whether a process with these arguments is `program`, or an interpreter that runs it.
bool runs_program(const Strings& argv, std::string_view program);

bool installs_hooks(const Strings& argv);

// For `git [OPTION...] worktree VERB`: the verb, and its first operand.
struct WorktreeCommand {
  std::string verb;
  std::string path;
};
WorktreeCommand parse_worktree_command(const Strings& argv);

}  // namespace cordon
