#include "policy/build/git_layout.h"

#include <algorithm>
#include <climits>

#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_environment.h"

namespace cordon {
namespace {

constexpr std::size_t kMostConfigFiles = 64;
constexpr int kDeepestSubmodule = 16;

std::optional<std::string> read_pointer(const std::string& file, std::string_view prefix = "") {
  const auto text = try_read_file(file, PATH_MAX + 16);
  if (!text || !text->starts_with(prefix)) return std::nullopt;
  return canonical_path(join_path(parent_path(file), trim(std::string_view(*text).substr(prefix.size()))));
}

GitConfig load_config(const std::string& file) {
  return parse_git_config(try_read_file(file, kLargestGitConfig).value_or("")).value_or(GitConfig{});
}

std::string expand(const std::string& path, std::string_view base, const HostEnv& host) {
  return path.starts_with("~/") ? join_path(host.home, path.substr(2)) : join_path(base, path);
}

std::optional<std::string> configured_worktree(const std::string& git_dir) {
  for (const GitConfigEntry& entry : load_config(git_dir + "/config")) {
    if (entry.name == "core.worktree" && entry.value) return canonical_path(join_path(git_dir, *entry.value));
  }
  return std::nullopt;
}

// Conditions on includes are ignored: any of them may come to hold.
GitUserFiles follow_includes(Strings roots, const HostEnv& host) {
  GitUserFiles files{.configs = std::move(roots)};
  for (std::size_t i = 0; i < files.configs.size() && i < kMostConfigFiles; ++i) {
    const std::string file = files.configs[i];
    for (const auto& [name, value] : load_config(file)) {
      if (!value || value->empty()) continue;
      if (name == "core.hookspath" && *value != "/dev/null") files.hook_paths.push_back(*value);
      const std::string path = expand(*value, parent_path(file), host);
      const bool include = name == "include.path" || wildcard_match("includeif.*.path", name);
      if (include && std::ranges::count(files.configs, path) == 0) files.configs.push_back(path);
      if (name == "core.excludesfile" || name == "core.attributesfile" || name == "commit.template" ||
          name == "init.templatedir" || name == "blame.ignorerevsfile" || name == "diff.orderfile" ||
          name == "mailmap.file") {
        files.data.push_back(path);
      }
    }
  }
  return files;
}

class TrustedPathFinder {
 public:
  explicit TrustedPathFinder(const HostEnv& host) : host_(host), user_(git_user_files(host)) {}

  void add_repository(const std::string& git_dir, const std::optional<std::string>& worktree, int depth) {
    paths.configs.push_back(git_dir + "/config");
    paths.others.push_back(git_dir + "/commondir");
    add_hooks(git_dir + "/hooks");
    add_checkout(git_dir, git_dir, worktree, depth);
    for (const std::string& name : list_directory(git_dir + "/worktrees")) {
      const std::string own_dir = git_dir + "/worktrees/" + name;
      const auto pointer = read_pointer(own_dir + "/gitdir");
      paths.others.push_back(own_dir + "/commondir");
      paths.others.push_back(own_dir + "/gitdir");
      add_checkout(git_dir, own_dir, pointer ? std::optional<std::string>(parent_path(*pointer)) : std::nullopt, depth);
    }
  }

  void add_pointer(const std::string& worktree) {
    const auto status = link_status_of(worktree + "/.git");
    if (!status || !S_ISDIR(status->st_mode)) paths.others.push_back(worktree + (status ? "/.git" : "/.git/config"));
    // With its .git damaged, git would take a HEAD here as the sign of a bare repository, and obey `config` beside it.
    paths.others.push_back(worktree + "/HEAD");
  }

  GitTrustedPaths paths;

 private:
  void add_hooks(const std::string& directory) {
    paths.hook_dirs.push_back(directory);
    for (const std::string& name : list_directory(directory)) {
      if (!name.ends_with(".sample") && read_link(join_path(directory, name))) {
        paths.others.push_back(join_path(directory, name));
      }
    }
  }

  void add_checkout(const std::string& common_dir, const std::string& own_dir,
                    const std::optional<std::string>& worktree, int depth) {
    GitUserFiles local = follow_includes({common_dir + "/config", own_dir + "/config.worktree"}, host_);
    paths.configs.push_back(local.configs[1]);
    paths.others.insert(paths.others.end(), local.configs.begin() + 2, local.configs.end());
    local.hook_paths.insert(local.hook_paths.end(), user_.hook_paths.begin(), user_.hook_paths.end());
    for (const std::string& path : local.hook_paths) add_hooks(expand(path, worktree.value_or(own_dir), host_));
    if (worktree) add_pointer(*worktree);
    add_submodules(own_dir + "/modules", depth + 1);
    if (worktree) add_embedded_submodules(*worktree, depth + 1);
  }

  // A submodule's name may hold slashes, so its git directory lies at any depth.
  void add_submodules(const std::string& directory, int depth) {
    if (depth > kDeepestSubmodule) return;
    for (const std::string& name : list_directory(directory)) {
      const std::string path = join_path(directory, name);
      if (read_link(path)) {
        paths.others.push_back(path);
      } else if (exists(path + "/HEAD") || exists(path + "/config")) {
        const auto worktree = configured_worktree(path);
        add_repository(path, worktree, depth);
        if (worktree && read_pointer(*worktree + "/.git", "gitdir:") == path)
          paths.submodule_pointers.push_back(*worktree + "/.git");
      } else {
        add_submodules(path, depth + 1);
      }
    }
  }

  // One that was added from an existing clone keeps its git directory in the work tree.
  void add_embedded_submodules(const std::string& worktree, int depth) {
    if (depth > kDeepestSubmodule) return;
    for (const auto& [name, value] : load_config(worktree + "/.gitmodules")) {
      if (!value || !wildcard_match("submodule.*.path", name)) continue;
      const std::string path = canonical_path(join_path(worktree, *value));
      const auto status = link_status_of(path + "/.git");
      if (path != worktree && is_within(path, worktree) && status && S_ISDIR(status->st_mode) &&
          std::ranges::count(paths.configs, path + "/.git/config") == 0) {
        paths.git_dirs.push_back(path + "/.git");
        add_repository(path + "/.git", path, depth);
      }
    }
  }

  const HostEnv& host_;
  GitUserFiles user_;
};

}  // namespace

std::optional<GitLayout> find_repository(const std::string& directory) {
  for (std::string top = directory; top != "/"; top = parent_path(top)) {
    const std::string dot_git = top + "/.git";
    if (exists(dot_git + "/HEAD") || exists(dot_git + "/config")) {
      const std::string git_dir = canonical_path(dot_git);
      return GitLayout{top, git_dir, git_dir, git_dir == dot_git};
    }
    const auto git_dir = read_pointer(dot_git, "gitdir:");
    if (!git_dir) continue;
    const auto common_dir = read_pointer(*git_dir + "/commondir");
    if (!common_dir) return GitLayout{top, *git_dir, *git_dir, configured_worktree(*git_dir) == top};
    const bool linked =
        parent_path(*git_dir) == *common_dir + "/worktrees" && read_pointer(*git_dir + "/gitdir") == dot_git;
    return GitLayout{top, *git_dir, *common_dir, linked && exists(*common_dir + "/objects")};
  }
  return std::nullopt;
}

GitTrustedPaths git_trusted_paths(const GitLayout& layout, const HostEnv& host) {
  TrustedPathFinder finder(host);
  std::optional<std::string> main_worktree = layout.toplevel;
  if (layout.git_dir != layout.common_dir) {
    finder.add_pointer(layout.toplevel);
    main_worktree = base_name(layout.common_dir) == ".git" ? std::string(parent_path(layout.common_dir))
                                                           : configured_worktree(layout.common_dir);
  }
  finder.paths.git_dirs.push_back(layout.common_dir);
  finder.add_repository(layout.common_dir, main_worktree, 0);
  return std::move(finder.paths);
}

GitUserFiles git_user_files(const HostEnv& host) {
  Strings roots{host.home + "/.gitconfig", host.xdg("XDG_CONFIG_HOME") + "/git/config"};
  if (!is_git_true(host.get("GIT_CONFIG_NOSYSTEM"))) {
    const std::string system = host.get("GIT_CONFIG_SYSTEM");
    if (system != "/dev/null") roots.push_back(system.starts_with('/') ? system : "/etc/gitconfig");
  }
  if (const std::string chosen = host.get("GIT_CONFIG_GLOBAL"); chosen.starts_with('/') && chosen != "/dev/null") {
    roots.push_back(chosen);
  }
  GitUserFiles files = follow_includes(std::move(roots), host);
  for (std::string& hooks : files.hook_paths) {
    if (hooks.starts_with("~/")) hooks = expand(hooks, "", host);
  }
  return files;
}

}  // namespace cordon
