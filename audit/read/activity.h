#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "audit/read/summary.h"

namespace cordon {

// What a run did, as its user would put it. All text is bytes from the record, unverified and unescaped.
struct Activity {
  static constexpr std::size_t kMostCommands = 10000;
  static constexpr std::size_t kMostPaths = 200000;

  struct Command {
    std::string time;
    std::string text;
    std::string cwd;
    bool truncated = false;
  };
  // In the order in which files are listed, so that a flood of new ones hides no other.
  enum class Fate : std::uint8_t { deleted, modified, added };
  struct File {
    std::string path;
    Fate fate = Fate::modified;
  };
  // Many changes that take one line.
  struct Fold {
    enum class Kind : std::uint8_t { agent_state, git, ignored, transient, unlisted };

    Kind kind = Kind::transient;
    Strings places;
    std::uint64_t count = 0;
  };

  std::vector<Command> commands;  // an agent's shell commands; for any other program, what it started itself
  Tally programs;                 // everything else that was executed, by name
  std::vector<File> project_files;
  std::vector<File> other_files;
  std::vector<Fold> folds;
};

std::string_view fate_name(Activity::Fate fate);
std::string_view fold_name(Activity::Fold::Kind kind);

// Whether .gitignore lines of the project's top ignore a directory, given relative to it.
bool ignores_directory(const Strings& patterns, std::string_view directory);

// Throws Error if the log cannot be read.
Activity read_activity(const AuditStore& store, const RunSummary& run);

}  // namespace cordon
