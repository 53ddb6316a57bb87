#include "rollback/saved_runs.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "rollback/diff.h"
#include "rollback/restore.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestDiffed = std::size_t{8} << 20;

// The last component is not resolved, since it may be a symlink of the run's making; so may any other, which is why
// the path as written counts too.
Strings spellings_of(const HostEnv& host, const std::string& word) {
  const std::string path = lexical_path(join_path(host.cwd, word));
  if (is_within(path, host.cwd)) return {path};
  return {path, join_path(canonical_path(parent_path(path)), base_name(path))};
}

// Empty if it is not text, or is too large to compare.
std::optional<std::string> text_of(const FileState& state, const std::function<Fd()>& open) {
  if (!state.is_file()) return state.target.empty() ? "" : state.target + "\n";
  if (state.size > kLargestDiffed) return std::nullopt;
  auto text = read_all(open().get(), kLargestDiffed);
  return text && text->find('\0') == std::string::npos ? text : std::nullopt;
}

}  // namespace

Strings chosen_paths(const RollbackRecord& record, const std::vector<Change>& changes, const Strings& words,
                     const HostEnv& host) {
  Strings paths;
  for (const std::string& word : words) {
    const Strings spellings = spellings_of(host, word);
    const bool known = record.layout().saved.contains(spellings.back()) || exists(spellings.back());
    if (!known && select_changes(changes, spellings).empty()) {
      const std::string& id = record.info().id;
      throw Error("no-such-path", "run " + id + " knows nothing of " + spellings.front(),
                  "see `cordon rollback show " + id + "`", 1);
    }
    paths.insert(paths.end(), spellings.begin(), spellings.end());
  }
  return paths;
}

Strings hunks_of(const RollbackRecord& record, const Change& change) {
  if (change.kind == Change::Kind::metadata || change.kind == Change::Kind::renamed) return {};
  try {
    const auto before = text_of(change.before, [&] { return record.objects().open_verified(change.before.content); });
    const auto now = text_of(change.now, [&] { return Entry::at(change.location).open(O_RDONLY); });
    if (before && now) return unified_diff(*before, *now);
    return {fmt::format("Binary or large: {} bytes before, {} now", change.before.size, change.now.size)};
  } catch (const SystemFailure& failure) {
    return {failure.error == EBADMSG ? "The saved content is damaged" : "Cannot be read: " + errno_text(failure.error)};
  }
}

void require_workspace(const RollbackInfo& info, const std::vector<Change>& changes) {
  const auto is_workspace = [&](const Change& change) { return change.path == info.workspace; };
  if (!exists(info.workspace) && std::ranges::none_of(changes, is_workspace)) {
    throw Error("workspace-gone", "the workspace of run " + info.id + ", " + info.workspace + ", is no longer there",
                "move it back; or --force puts the old files at that path", 1);
  }
}

void require_latest_here(const RollbackInfo& info, const HostEnv& host) {
  if (is_within(host.cwd, info.workspace)) return;
  const Strings ids = rollback_ids(host.state_dir());
  const auto here = std::find_if(ids.rbegin(), ids.rend(), [&](const std::string& id) {
    return is_within(host.cwd, RollbackInfo::peek(host.state_dir(), id).workspace);
  });
  if (here == ids.rend()) return;
  throw Error("ambiguous-run", "the latest run, " + info.id + ", was in " + info.workspace,
              "give its id, or that of the latest run in this directory: " + *here, 1);
}

ContentCheck check_contents(const RollbackRecord& record) {
  std::set<std::string> sound;
  Strings damaged;
  for (const auto& [origin, before] : record.layout().saved) {
    if (before.content.empty() || sound.contains(before.content)) continue;
    try {
      record.objects().open_verified(before.content);
      sound.insert(before.content);
    } catch (const SystemFailure&) {
      damaged.push_back(origin);
    }
  }
  return {sound.size(), damaged};
}

void remove_saved_runs(const std::string& state_dir, const Strings& ids) {
  for (const std::string& id : ids) {
    const std::string directory = join_path(rollback_root(state_dir), id);
    if (!remove_tree(directory)) throw_errno("rollback-failed", "remove " + directory);
  }
  sweep_pool(rollback_pool(state_dir));
}

}  // namespace cordon
