#include "rollback/saved_runs.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/rules/host_runs.h"
#include "rollback/diff.h"
#include "rollback/overview.h"
#include "rollback/repository.h"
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
std::optional<std::string> text_of(const Baseline& baseline, const Sighting& file) {
  if (!file.state.is_file()) return file.state.target.empty() ? "" : file.state.target + "\n";
  if (file.state.size > kLargestDiffed) return std::nullopt;
  std::string text = baseline.read(file, kLargestDiffed);
  return text.find('\0') == std::string::npos ? std::optional(std::move(text)) : std::nullopt;
}

bool concerns_host(const Change& change) {
  const std::string_view name = base_name(change.path);
  const bool makes_bare_repository =
      name == "HEAD" && change.kind == Change::Kind::deleted && git_dir_of(change.path).empty();
  return name == ".git" || makes_bare_repository || host_run_kind(change.path);
}

// A run that began further down is this project's too, unless it lies in a repository of its own.
bool ran_here(const HostEnv& host, const std::string& workspace) {
  if (is_within(host.cwd, workspace)) return true;
  if (!is_within(workspace, host.cwd)) return false;
  for (std::string_view above = workspace; !is_within(host.home, above); above = parent_path(above)) {
    if (exists(join_path(above, ".git"))) return is_within(host.cwd, above);
  }
  return false;
}

// A whole restore takes itself, and all that it undid, out of the history.
std::optional<std::size_t> last_turn_with_work(const RollbackRecord& record) {
  for (std::size_t number = record.turns().size(); number-- > 0;) {
    const Turn& turn = record.turns()[number];
    if (turn.kind == Turn::Kind::restore) {
      if (!turn.is_partial()) number = std::min(turn.back_to, number);
    } else if (Overview::of_turn(record, number).has_work()) {
      const Baseline baseline(record, number);
      if (Overview::of(baseline, list_changes(baseline), Overview::Extent::bounded).has_work()) return number;
    }
  }
  return std::nullopt;
}

}  // namespace

Strings chosen_paths(const Baseline& baseline, const Changes& changes, const Strings& words, const HostEnv& host) {
  Strings paths;
  for (const std::string& word : words) {
    const Strings spellings = spellings_of(host, word);
    const bool known = baseline.layout().find(spellings.back()) != nullptr || exists(spellings.back());
    if (!known && select_changes(baseline, changes, spellings).empty()) {
      const std::string& id = baseline.record().info().id;
      throw Error("no-such-path", "run " + id + " knows nothing of " + spellings.front(),
                  "see `cordon rollback show " + id + "`", 1);
    }
    paths.insert(paths.end(), spellings.begin(), spellings.end());
  }
  return paths;
}

Strings hunks_of(const Baseline& baseline, const Change& change) {
  if (change.kind == Change::Kind::metadata || change.kind == Change::Kind::renamed) return {};
  try {
    const Sighting first{change.kind == Change::Kind::created ? FileState{} : baseline.before(change.path), ""};
    const Sighting last = change.location.empty() ? Sighting{} : baseline.look(std::string(change.location));
    const auto before = text_of(baseline, first);
    const auto now = text_of(baseline, last);
    if (before && now) return unified_diff(*before, *now);
    return {fmt::format("Binary or large: {} bytes before, {} now", first.state.size, last.state.size)};
  } catch (const SystemFailure& failure) {
    return {failure.error == EBADMSG ? "The saved content is damaged" : "Cannot be read: " + errno_text(failure.error)};
  }
}

Strings revived_host_files(const Baseline& baseline, const Changes& changes) {
  Strings paths;
  std::optional<Baseline> start;
  for (const Change& change : changes) {
    if (baseline.number() == 0 || change.kind == Change::Kind::created || !concerns_host(change)) continue;
    const FileState wanted = baseline.before(change.path);
    if (wanted.is_directory() && change.kind != Change::Kind::renamed) continue;
    if (!start) start.emplace(baseline.record(), 0);
    const Sighting first = start->at_start(std::string(change.path));
    if (wanted.is_directory() ? wanted.inode != first.state.inode
                              : compare_file(wanted, first) == Change::Kind::modified)
      paths.emplace_back(change.path);
  }
  return paths;
}

void require_workspace(const RollbackInfo& info, const Changes& changes) {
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

void require_turn(const RollbackRecord& record, std::size_t turn) {
  const std::string& id = record.info().id;
  const std::vector<Turn>& turns = record.turns();
  if (turn >= turns.size()) {
    throw Error("no-such-turn", fmt::format("run {} has no turn {}; its last is {}", id, turn, turns.size() - 1),
                "see `cordon rollback show " + id + "`", 1);
  }
  for (std::size_t later = turn; later < turns.size(); ++later) {
    if (!turns[later].discards || turns[later].back_to >= turn) continue;
    throw Error("turn-discarded", fmt::format("turn {} of run {} was discarded by a restore", turn, id),
                fmt::format("only turn {} and earlier ones are left", turns[later].back_to), 1);
  }
}

std::optional<TurnOfRun> last_turn_here(const HostEnv& host) {
  std::optional<TurnOfRun> latest;
  std::string latest_change;
  const Strings ids = rollback_ids(host.state_dir());
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    const RollbackInfo info = RollbackInfo::peek(host.state_dir(), *id);
    const bool is_unknown = info.workspace.empty() && info.lost && !latest;
    if (!is_unknown && !ran_here(host, info.workspace)) continue;
    // An earlier run counts only if it was still at work.
    const bool overlaps = info.running || info.ended.empty() || info.ended > latest_change;
    if (latest && (!overlaps || info.started > latest_change)) continue;
    const auto record = RollbackRecord::load(host.state_dir(), *id);
    const auto turn = last_turn_with_work(*record);
    if (!turn) continue;
    const Turn& found = record->turns()[*turn];
    const std::string changed = std::max(found.started, found.last_change);
    if (latest && changed <= latest_change) continue;
    latest = {*id, *turn};
    latest_change = changed;
  }
  return latest;
}

ContentCheck check_contents(const RollbackRecord& record) {
  std::set<std::size_t> sound;  // only counted, so a hash will do
  std::set<std::string> large;
  Strings damaged;
  record.file().reread(0, UINT64_MAX, [&](std::string_view type, std::string_view line, LinePlace) {
    const FileState before = type == "before" || type == "save" ? state_in_line(line) : FileState{};
    if (before.content.empty() || large.contains(before.content)) return;
    try {
      record.objects().verify(before.content, before.size);
      sound.insert(std::hash<std::string>()(before.content));
      if (!contains(before.content, "@")) large.insert(before.content);
    } catch (const SystemFailure& failure) {
      if (failure.error != EBADMSG) throw;
      damaged.push_back(path_in_line(line));
    }
  });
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
