#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What may be in a git directory, after gitrepository-layout. Whatever is not listed may not.
namespace cordon {

enum class GitEntry : std::uint8_t {
  unlisted,
  directory,  // may be a directory, and nothing else
  data,       // a file or directory whose content names no program and no path that git writes
  object,     // data that never changes, so that it may have other names
  probe,      // how `git init` finds out whether symlinks work
  hook,
  commondir,  // a worktree's, which cordon writes itself
  // These are checked when a file is renamed to them, and are then written afresh.
  index,
  config,
  state,  // of a rebase, an am or rerere: it names commands, or files to write
  lock,   // becomes one of those three when its maker renames it, so only its maker may touch it
};

struct GitPath {
  GitEntry entry = GitEntry::unlisted;
  std::string_view git_dir;  // the innermost that holds it: a submodule's or a worktree's, perhaps
};

// `path` lies beneath `root`, which is the git directory of a repository or a submodule.
GitPath classify_git_path(std::string_view root, std::string_view path);

// Whether a sandbox may change such an entry as it likes, so long as it stays a file or a directory.
bool is_free(GitEntry entry);
std::string why_not_free(GitEntry entry);

// What a state file may hold in place of `text`, or nothing if it may not exist. The commands of a
// to-do list get a prefix that stops them outside a sandbox.
std::optional<std::string> harmless_state_file(std::string_view name, std::string_view text);

}  // namespace cordon
