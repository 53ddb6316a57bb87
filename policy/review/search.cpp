#include "policy/review/search.h"

#include <dirent.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <memory>

#include "base/file.h"
#include "base/path.h"
#include "policy/review/content.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_directory.h"
#include "policy/rules/git_index.h"
#include "policy/rules/host_runs.h"

namespace cordon {
namespace {

constexpr const char* kUnlisted = "it could not be searched";

// Says whether to enter a directory.
using Visit = std::function<bool(const std::string& path, unsigned char type)>;

// Follows no symlink. Returns the directories that could not be listed.
Strings walk(const std::string& top, const Visit& visit) {
  Strings unlisted;
  for (Strings waiting{top}; !waiting.empty();) {
    const std::string directory = std::move(waiting.back());
    waiting.pop_back();
    const int fd = open_without_links(AT_FDCWD, directory.c_str(), O_RDONLY | O_DIRECTORY);
    if (fd < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) unlisted.push_back(directory);
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(fd < 0 ? nullptr : ::fdopendir(fd), ::closedir);
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
      const std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      unsigned char type = entry->d_type;
      if (type == DT_UNKNOWN) type = IFTODT(link_status_of(name, fd).value_or(FileStatus{}).st_mode);
      if (std::string path = join_path(directory, name); visit(path, type) && type == DT_DIR)
        waiting.push_back(std::move(path));
    }
  }
  return unlisted;
}

// Looser than git's own test, so that only a new name, and no change of content, can turn a directory into one.
bool is_git_directory(const std::string& path) {
  return exists(path + "/HEAD") && (exists(path + "/objects") || exists(path + "/commondir"));
}

bool has_ancestor_in(const std::set<std::string>& directories, std::string_view path) {
  while (path.size() > 1) {
    path = parent_path(path);
    if (directories.contains(std::string(path))) return true;
  }
  return false;
}

class Search {
 public:
  explicit Search(const SearchPlan& plan) : plan_(plan) {
    for (const std::string& tree : plan.arrived) {
      if (!has_ancestor_in(plan.arrived, tree)) search_tree(tree, true);
    }
    for (const std::string& tree : plan.trees) search_tree(tree, false);
    std::set<std::string> seen;
    for (std::string directory : plan.changed) {
      for (; directory.size() > 1 && seen.insert(directory).second; directory = parent_path(directory)) {
        if (exists(directory + "/.git")) look_at_pointer(directory + "/.git", false);
        look_at_directory(directory, false);
      }
    }
  }

  std::map<std::string, std::string> found;

 private:
  bool is_recent(const std::string& path) const {
    const auto status = link_status_of(path);
    return !status || std::pair(status->st_ctim.tv_sec, status->st_ctim.tv_nsec) >=
                          std::pair(plan_.since.tv_sec, plan_.since.tv_nsec);
  }

  bool is_guarded(const std::string& git_dir) const {
    const std::string head = git_dir + "/HEAD";
    return std::ranges::any_of(plan_.guarded, [&](const std::string& root) {
      return is_within(git_dir, root) && classify_git_path(root, head).git_dir == git_dir;
    });
  }

  void note_unlisted(const Strings& directories, bool all_new) {
    for (const std::string& directory : directories) {
      if (all_new || is_recent(directory)) found.emplace(directory, kUnlisted);
    }
  }

  void search_tree(const std::string& top, bool all_new) {
    const Visit visit = [&](const std::string& path, unsigned char type) {
      const std::string_view name = base_name(path);
      if (name == "HEAD") look_at_directory(std::string(parent_path(path)), all_new);
      if (name == ".git") look_at_pointer(path, all_new);
      if (type == DT_DIR) return true;
      if (!contains(path, "/.git/") && host_run_kind(path) && (all_new || is_recent(path))) found.emplace(path, "");
      return false;
    };
    note_unlisted(walk(top, visit), all_new);
  }

  void look_at_hooks(const std::string& work_tree, bool all_new) {
    for (const std::string& relative : work_tree == plan_.work_tree ? Strings{} : plan_.hook_dirs) {
      const std::string directory = join_path(work_tree, relative);
      for (const std::string& link : trace_path(directory).links) {
        if (all_new || is_recent(link)) found.emplace(link, "git looks for hooks where it leads");
      }
      const Visit visit = [&](const std::string& hook, unsigned char type) {
        const Content content = type == DT_DIR || !(all_new || is_recent(hook)) ? Content{} : read_content(hook);
        const bool is_users = content.same_as(read_content(plan_.work_tree + hook.substr(work_tree.size())));
        if (!content.is(Content::Kind::absent) && !is_users) found.emplace(hook, "");
        return true;
      };
      note_unlisted(walk(directory, visit), all_new);
    }
  }

  // A .git, which may be a file or a symlink.
  void look_at_pointer(const std::string& path, bool all_new) {
    const Content pointer = read_content(path, PATH_MAX);
    if (pointer.is(Content::Kind::absent)) return;
    look_at_hooks(std::string(parent_path(path)),
                  all_new || (!pointer.is(Content::Kind::directory) && is_recent(path)));
    if (pointer.is(Content::Kind::directory)) return;
    if (!all_new && !is_recent(path)) return;
    std::string_view text = pointer.bytes;
    while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
    const std::string_view prefix = "gitdir: ";
    if (pointer.is(Content::Kind::file) && text.starts_with(prefix) && !has_other_names(path)) {
      const CanonicalPath target = trace_path(join_path(parent_path(path), text.substr(prefix.size())));
      // Only there is every later change to the target seen: in a guarded directory, or in a .git above the pointer.
      const std::size_t owner = target.path.find("/.git/");
      const bool is_above = owner != std::string::npos && is_within(path, target.path.substr(0, owner));
      if (target.links.empty() && !contains(text, {"\0", 1}) && (is_guarded(target.path) || is_above))
        return look_at_directory(target.path, false);
    }
    found.emplace(path, "it sends git to another directory");
  }

  static bool has_other_names(const std::string& path) {
    return link_status_of(path).value_or(FileStatus{}).st_nlink > 1;
  }

  void look_at_directory(const std::string& path, bool all_new) {
    // Whoever opens it again would find whatever is in it.
    if (!link_status_of(path + "/HEAD") && errno == EACCES && is_recent(path)) found.emplace(path, kUnlisted);
    if (!is_git_directory(path) || is_guarded(path) || !inspected_.emplace(path, all_new).second) return;
    const bool linked = base_name(parent_path(path)) == "worktrees";
    const std::string common = linked ? std::string(parent_path(parent_path(path))) : path;
    const std::size_t hash_size = git_hash_size(read_content(common + "/config").bytes);
    const Visit visit = [&](const std::string& file, unsigned char type) {
      const std::string_view name = std::string_view(file).substr(path.size() + 1);
      const GitEntry entry = classify_git_path(path, file).entry;
      const bool redirects = name == "commondir" || name.starts_with("remotes") || name.starts_with("branches/");
      // A submodule's or a worktree's own directory is found by its content.
      if (type == DT_DIR)
        return (entry != GitEntry::unlisted || redirects) && !name.starts_with("worktrees/") &&
               !name.starts_with("modules/");
      if ((entry == GitEntry::unlisted && !redirects) || (type == DT_REG && is_free(entry))) return false;
      if (!all_new && !is_recent(file)) return false;
      if (redirects && !(linked && name == "commondir" && read_content(file).bytes == "../..\n")) {
        found.emplace(file, "it sends git to another directory");
      } else if (const auto reason = judge(file, type, entry, hash_size)) {
        found.emplace(file, *reason);
      }
      return false;
    };
    note_unlisted(walk(path, visit), all_new);
  }

  static std::optional<std::string> judge(const std::string& file, unsigned char type, GitEntry entry,
                                          std::size_t hash_size) {
    if (entry == GitEntry::hook) return "git runs it as a hook";
    if (type != DT_REG) return type == DT_LNK ? "git would follow this symlink" : "git expects a file here";
    if (entry == GitEntry::lock) return std::nullopt;
    if (has_other_names(file)) return "it can be changed unseen, by another name";
    if (entry == GitEntry::config) return "";
    if (entry == GitEntry::index) {
      std::string objection = read_git_index(read_content(file, kLargestGitIndex).bytes, hash_size).objection;
      return objection.empty() ? std::nullopt : std::optional(std::move(objection));
    }
    const Content text = read_content(file);
    if (entry != GitEntry::state ||
        (text.is(Content::Kind::file) && harmless_state_file(base_name(file), text.bytes) == text.bytes))
      return std::nullopt;
    return "git would run or obey it when it goes on";
  }

  const SearchPlan& plan_;
  std::set<std::pair<std::string, bool>> inspected_;
};

}  // namespace

std::map<std::string, std::string> search_project(const SearchPlan& plan) {
  return Search(plan).found;
}

Strings host_run_files_in(const std::string& directory) {
  Strings files;
  walk(directory, [&](const std::string& path, unsigned char type) {
    if (type != DT_DIR && host_run_kind(path)) files.push_back(path);
    return true;
  });
  return files;
}

}  // namespace cordon
