#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "policy/rules/git_access.h"

// Which of a repository's own settings the host may act on. A repository can come from anywhere, so these may choose
// among the user's keys and servers, and may name no program.
namespace cordon {

struct ListedEntry {
  bool is_local = false;  // the repository's, and not the system's or the user's
  std::string file;       // empty if it came from the environment
  GitConfigEntry entry;
};

// What `git config --list -z --show-scope --show-origin` prints.
std::vector<ListedEntry> parse_config_listing(std::string_view text);

enum class LocalTrust : std::uint8_t { trusted, irrelevant, names_a_program };
LocalTrust local_trust(const GitConfigEntry& entry);

// The remotes that one config file names. Only those of the repository itself take pushes, and no submodule's.
std::vector<GitRemote> remotes_in(const GitConfig& file, bool is_submodule, const GitConfig& rewrites);

}  // namespace cordon
