#include "tiers/worktree.h"

#include <sys/file.h>

#include <algorithm>
#include <climits>
#include <thread>

#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "policy/rules/git_environment.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestStateFile = 65536;

Error unavailable(const std::string& cause, const std::string& remedy) {
  return {"isolation-worktree-unavailable", cause, remedy};
}

Environment git_environment(const HostEnv& host, const Writable& writable) {
  Environment environment = git_config_variables(host);
  environment["PATH"] = trusted_search_path(host.get("PATH"), writable);
  environment["GIT_ALLOW_PROTOCOL"] = "none";  // a partial clone would fetch, by a configured command
  environment["GIT_TERMINAL_PROMPT"] = "0";
  return environment;
}

// git follows a symlink in these places, and would write wherever an earlier sandbox pointed it.
void refuse_redirection(const std::string& common_dir) {
  for (const char* place : {"/worktrees", "/refs/heads/cordon", "/logs/refs/heads/cordon"}) {
    const Strings links = trace_path(common_dir + place).links;
    if (!links.empty()) throw unavailable(links.front() + " is a symlink", "find out what made it, and remove it");
  }
}

// git's own bookkeeping of worktrees is not safe against two commands at once.
Fd lock_directory(const std::string& path) {
  Fd directory = open_path(path, O_RDONLY | O_DIRECTORY);
  if (!directory) throw_errno("isolation-worktree-unavailable", "open " + path);
  while (::flock(directory.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  return directory;
}

std::string change_time(const FileStatus& status) {
  return fmt::format("{}.{}", status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

// Waits until the file system's clock has moved on, so that any later change has a change time of its own.
void outwait_timestamps(const std::string& directory) {
  const auto touch = [&] {
    const auto status = ::utimensat(AT_FDCWD, directory.c_str(), nullptr, 0) == 0 ? status_of(directory) : std::nullopt;
    if (!status) throw_errno("isolation-worktree-unavailable", "set the time of " + directory);
    return change_time(*status);
  };
  for (const std::string before = touch(); touch() == before;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

std::string worktrees_dir(const HostEnv& host) {
  return canonical_path(host.xdg("XDG_DATA_HOME") + "/cordon/worktrees");
}

Worktree::Worktree(const HostEnv& host, GitLayout repository, const std::string& workspace, const Writable& writable)
    : repository_(std::move(repository)),
      git_(find_trusted_program("git", host.get("PATH"), writable).value_or("")),
      environment_(git_environment(host, writable)) {
  if (git_.empty()) throw unavailable("git is not on PATH, outside the places that a sandbox can write", "install git");
  if (!repository_.confirmed) {
    throw unavailable(repository_.toplevel + "/.git points to a repository that does not name it as a work tree",
                      "if you moved it, run `git worktree repair`");
  }
  refuse_redirection(repository_.common_dir);
  const SubprocessResult head = git({"rev-parse", "--verify", "--quiet", "HEAD^{commit}"});
  if (head.status != 0) {
    throw head.err.empty() ? unavailable("the repository has no commit to check out", "commit once, then run again")
                           : unavailable(std::string(trim(head.err)), "check that `git status` works there");
  }
  base_ = trim(head.out);
  const std::string id = random_hex(4);
  const std::string home = worktrees_dir(host);
  branch_ = "cordon/" + id;
  // git names the worktree's own directory after this, changing what a ref may not hold.
  std::string name(base_name(repository_.toplevel).substr(0, 64));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  name += "-" + id;
  path_ = join_path(home, name);
  git_dir_ = repository_.common_dir + "/worktrees/" + name;
  make_directories(home);
  {
    const Fd lock = lock_directory(home);
    must({"worktree", "add", "--quiet", "--no-checkout", "-b", branch_, path_, base_});
  }
  try {
    check_out(workspace);
  } catch (const Error&) {
    remove();
    throw;
  }
}

SubprocessResult Worktree::git(const Strings& arguments, bool in_worktree) const {
  Subprocess request{.argv = {git_, "--git-dir=" + (in_worktree ? git_dir_ : repository_.git_dir)},
                     .environment = environment_,
                     .timeout = std::chrono::hours(1)};
  if (in_worktree) request.argv.push_back("--work-tree=" + path_);
  Strings settings{"core.hooksPath=/dev/null", "core.fsmonitor=", "submodule.recurse=false"};
  for (const std::string& filter : skipped_filters_) {
    for (const char* key : {"smudge=", "clean=", "process=", "required=false"}) {
      settings.push_back("filter." + filter + "." + key);
    }
  }
  for (const std::string& setting : settings) request.argv.insert(request.argv.end(), {"-c", setting});
  request.argv.insert(request.argv.end(), arguments.begin(), arguments.end());
  return run_subprocess(request);
}

void Worktree::must(const Strings& arguments, bool in_worktree) const {
  const SubprocessResult result = git(arguments, in_worktree);
  if (result.status == 0) return;
  throw unavailable(fmt::format("git {} failed: {}", arguments[0], trim(result.err)), "check the repository with git");
}

void Worktree::check_out(const std::string& workspace) {
  // Asked in the new worktree, because an include may depend on its path or branch.
  const SubprocessResult keys = git({"config", "--null", "--list", "--name-only"}, true);
  if (keys.status != 0) throw unavailable("git cannot read its config: " + keys.err, "correct it");
  for (const std::string& key : split(keys.out, '\0')) {
    constexpr std::string_view kSection = "filter.";
    if (!key.starts_with(kSection) || key.rfind('.') < kSection.size()) continue;
    const std::string filter = key.substr(kSection.size(), key.rfind('.') - kSection.size());
    if (contains(filter, "=")) throw unavailable("the git filter " + filter + " cannot be switched off", "rename it");
    if (std::ranges::count(skipped_filters_, filter) == 0) skipped_filters_.push_back(filter);
  }
  must({"read-tree", "--reset", "-u", "HEAD"}, true);
  // So that a container can be given it read-only.
  if (!exists(git_dir_ + "/config.worktree")) replace_file(git_dir_ + "/config.worktree", "", 0644);
  const std::string inner = counterpart(workspace);
  if (canonical_path(inner) != inner) {
    throw unavailable("in HEAD, the workspace's path goes through a symlink", "run from the top of the repository");
  }
  make_directories(inner, 0755);
  at_start_ = snapshot(SIZE_MAX);
  outwait_timestamps(path_);
}

std::string Worktree::counterpart(const std::string& original) const {
  return is_within(original, repository_.toplevel) ? path_ + original.substr(repository_.toplevel.size()) : original;
}

std::string Worktree::current_branch() const {
  constexpr std::string_view kPrefix = "ref: refs/heads/";
  const std::string head = try_read_file(git_dir_ + "/HEAD", kLargestStateFile).value_or("");
  // With reftables, HEAD is a stand-in that only git can see through.
  if (head.starts_with("ref: refs/heads/.invalid")) return branch_;
  return head.starts_with(kPrefix) ? std::string(trim(head.substr(kPrefix.size(), NAME_MAX))) : "";
}

// Stops early past `most` entries. The reflog shows commits that were made and then left.
Worktree::Snapshot Worktree::snapshot(std::size_t most) const {
  Snapshot entries;
  for (const char* name : {"/HEAD", "/logs/HEAD"}) {
    entries[git_dir_ + name] = try_read_file(git_dir_ + name, kLargestStateFile).value_or("unreadable");
  }
  for (Strings pending{path_}; !pending.empty() && entries.size() <= most;) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    const auto status = link_status_of(path);
    const bool directory = status && S_ISDIR(status->st_mode);
    entries[path] = !status ? "" : fmt::format("{} {}", status->st_mode, directory ? "" : change_time(*status));
    if (!directory) continue;
    for (const std::string& name : list_directory(path)) pending.push_back(join_path(path, name));
  }
  return entries;
}

bool Worktree::remove() {
  const Fd lock = lock_directory(std::string(parent_path(path_)));
  refuse_redirection(repository_.common_dir);
  // Fails if the branch has moved.
  if (git({"update-ref", "--no-deref", "-d", "refs/heads/" + branch_, base_}).status != 0) return false;
  remove_tree(git_dir_);
  ::rmdir(std::string(parent_path(git_dir_)).c_str());
  return remove_tree(path_);
}

bool Worktree::remove_if_unchanged() noexcept {
  if (std::exchange(settled_, true)) return removed_;
  try {
    removed_ = snapshot(at_start_.size()) == at_start_ && remove();
  } catch (const std::exception&) {
    removed_ = false;
  }
  return removed_;
}

}  // namespace cordon
