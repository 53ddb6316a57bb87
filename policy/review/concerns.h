#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/review/store.h"
#include "policy/rules/git_config.h"

// Which items matter to the user now, and which part of each.
namespace cordon {

struct Concern {
  ReviewItem item;
  Content now;
  std::string reason;
  // What to show the difference of: for some files, only the keys that matter.
  std::string before;
  std::string after;
  bool minor = false;  // nothing would run, so only `cordon review` lists it
};

// Nothing if the item has come to nothing.
std::optional<Concern> weigh(const ReviewItem& item, const std::string& project);

// Gravest first, and one of each kind before the second of any, so that a flood of one kind hides no other.
void sort_concerns(std::vector<Concern>& concerns);

bool is_git_config_file(std::string_view path);

// What a changed item keeps of the file at `path`.
Content content_to_keep(const std::string& path);

// The entries of the git config at `path` that matter: those that may run something, the remotes, and whom to sign as.
GitConfig weighty_entries(const Content& config, const std::string& path, const std::string& project);

// Whether core.worktree in the config at `path` may be `value`: the directory lies in the project, by no symlink.
bool is_fit_work_tree(const std::string& path, const std::string& value, const std::string& project);

// For a file of which only some keys matter: `now`, with those keys as `kept` has them. Empty for any other file.
std::optional<Content> with_kept_keys(const std::string& path, const Content& kept);

// A git config as the user last had or accepted it. Empty for a repository that a run made or moved in.
GitConfig accepted_git_config(const std::string& state_dir, const std::string& config_path);

}  // namespace cordon
