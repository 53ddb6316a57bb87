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
std::optional<std::string> git_config_objection(std::string_view before, std::string_view after,
                                                const std::function<bool(const std::string&)>& may_be_planted);

}  // namespace cordon
