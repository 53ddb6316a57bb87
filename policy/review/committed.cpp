#include "policy/review/committed.h"

#include <algorithm>

#include "base/path.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_index.h"

namespace cordon {
namespace {

using Kind = ReviewItem::Kind;

constexpr std::size_t kMostCompared = 200;  // each costs some runs of git
constexpr std::size_t kShortId = 12;

struct Version {
  std::string relative;
  std::string id;  // in hex
  mode_t mode = 0;
  std::string place;
};

// From the top of the work tree.
Strings protected_paths(const Policy& policy, bool only_gits) {
  const GitLayout& repository = policy.repository.value();
  Strings paths;
  for (const Restriction& rule : policy.files.restrictions) {
    const std::string& root = rule.pattern.root();
    if (rule.pattern.is_glob() || rule.hides || root == repository.toplevel || !is_within(root, repository.toplevel))
      continue;
    std::string relative = root.substr(repository.toplevel.size() + 1);
    const bool is_gits = rule.origin.kind == Origin::Kind::cordon && base_name(root) != "HEAD";
    if (stays_in_work_tree(relative) && (is_gits || !only_gits)) paths.push_back(std::move(relative));
  }
  return paths;
}

// A symlink may take the place of a directory on the way.
bool reaches(const Strings& paths, std::string_view relative) {
  const auto holds = [](std::string_view outer, std::string_view inner) {
    return inner.starts_with(outer) && (inner.size() == outer.size() || inner[outer.size()] == '/');
  };
  return std::ranges::any_of(paths,
                             [&](const std::string& path) { return holds(path, relative) || holds(relative, path); });
}

std::vector<Version> staged_versions(const GitLayout& repository, const Strings& paths, std::size_t hash_size) {
  const Content index = read_content(repository.git_dir + "/index", kLargestGitIndex);
  std::vector<Version> versions;
  for (const IndexEntry& entry :
       read_git_index(index.bytes, hash_size, std::bind_front(reaches, std::cref(paths))).entries) {
    if (entry.stage == 0) versions.push_back({entry.path, to_hex(entry.id), entry.mode, "the index"});
  }
  return versions;
}

std::vector<Version> committed_versions(const GitLayout& repository, const Strings& paths, const Tips& before,
                                        const HostGit& git) {
  std::string excluded;
  for (const std::string& tip : before) excluded += "^" + tip + "\n";
  const std::string commits =
      git.run({"--git-dir", repository.git_dir, "rev-list", "--all", "--ignore-missing", "--stdin"}, excluded).out;
  Strings arguments{
      "--git-dir", repository.git_dir, "--literal-pathspecs", "diff-tree", "--stdin", "-r", "-m", "-z", "--root", "--"};
  for (const std::string& path : paths) arguments.push_back(path.substr(0, path.find('/')));
  const Strings fields = commits.empty() ? Strings{} : split(git.run(arguments, commits).out, '\0');
  std::vector<Version> versions;
  std::string commit;
  // A commit's id, then for each file ":MODE MODE ID ID STATUS" and its path.
  for (std::size_t i = 0; i + 1 < fields.size(); ++i) {
    if (const Strings change = split(fields[i], ' '); change.size() != 5) {
      commit = fields[i].substr(0, kShortId);
    } else if (reaches(paths, fields[++i])) {
      versions.push_back(
          {fields[i], change[3], static_cast<mode_t>(parse_unsigned(change[1], 8).value_or(0)), "commit " + commit});
    }
  }
  return versions;
}

Content content_of(const Version& version, const GitLayout& repository, const HostGit& git) {
  const auto size = parse_unsigned(trim(git.run({"--git-dir", repository.git_dir, "cat-file", "-s", version.id}).out));
  if (!size || *size > kLargestReviewedFile) return {Content::Kind::unknown};
  std::string bytes = git.run({"--git-dir", repository.git_dir, "cat-file", "blob", version.id}).out;
  return S_ISLNK(version.mode) ? Content{Content::Kind::symlink, bytes} : Content::file(std::move(bytes), version.mode);
}

}  // namespace

void save_committed(const ReviewStore& store, const std::string& run, const Policy& policy, KnownContent& known,
                    const HostGit& git) {
  const GitLayout& repository = policy.repository.value();
  const std::size_t hash_size = git_hash_size(read_content(repository.common_dir + "/config").bytes);
  std::vector<Version> versions = staged_versions(repository, protected_paths(policy, false), hash_size);
  const Strings gits = protected_paths(policy, true);
  if (const std::optional<Tips> before = known.tips_before(); before && !gits.empty())
    std::ranges::move(committed_versions(repository, gits, *before, git), std::back_inserter(versions));
  std::set<std::string> saved;
  std::size_t compared = 0;
  for (const Version& version : versions) {
    const std::string path = join_path(repository.toplevel, version.relative);
    const auto is_it = [&](const Content& content) {
      return to_hex(git_object_id("blob", content.bytes, hash_size)) == version.id &&
             content.is(Content::Kind::symlink) == S_ISLNK(version.mode);
    };
    if ((!S_ISREG(version.mode) && !S_ISLNK(version.mode)) || saved.contains(path) || is_it(read_content(path)))
      continue;
    if (const auto held = store.find(Kind::held, path);
        held && (is_it(held->content) || to_hex(held->staged) == version.id))
      continue;
    const Content content =
        ++compared > kMostCompared ? Content{Content::Kind::unknown} : content_of(version, repository, git);
    if (known.has(path, content)) continue;
    saved.insert(path);
    const Fd lock = store.lock();
    store.save({.kind = Kind::committed,
                .path = path,
                .content = content,
                .reason = version.place + " has another version, which a checkout would write",
                .runs = {run}});
  }
}

}  // namespace cordon
