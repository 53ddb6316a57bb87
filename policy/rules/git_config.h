#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

inline constexpr std::size_t kLargestGitConfig = std::size_t{4} << 20;

struct GitConfigEntry {
  std::string name;                  // as `git config --list` spells it
  std::optional<std::string> value;  // a bare key has none

  bool operator==(const GitConfigEntry&) const = default;
};
using GitConfig = std::vector<GitConfigEntry>;

// Empty for anything that git itself would not read in exactly this way. Includes are not followed.
std::optional<GitConfig> parse_git_config(std::string_view text);

// Other schemes and `helper::address` run a program of that name; a leading dash is an option to ssh.
bool is_network_url(std::string_view url);

// Why `after` may not replace `before`, or nothing if every change is to a key that runs no program.
// `may_be_planted` says whether the sandbox could put a repository, with its hooks, at a local path.
// Entries that are `excused` may change too.
std::optional<std::string> git_config_objection(std::string_view before, std::string_view after,
                                                const std::function<bool(const std::string&)>& may_be_planted,
                                                const std::function<bool(const GitConfigEntry&)>& excused = {});

// The entries that are not known to run nothing.
GitConfig keep_sensitive(const GitConfig& config, const std::function<bool(const std::string&)>& may_be_planted);

// What `git init` and `git clone` set besides the harmless keys, and which runs nothing in a new repository.
bool is_set_at_creation(const GitConfigEntry& entry);

// The address of a remote or a submodule.
bool names_remote(const GitConfigEntry& entry);

// The last value of a key.
std::optional<std::string> find_git_value(const GitConfig& config, std::string_view name);

// The size of an object id in the repository with this config.
std::size_t git_hash_size(std::string_view config);

}  // namespace cordon
