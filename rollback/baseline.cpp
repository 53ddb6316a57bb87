#include "rollback/baseline.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "audit/chain.h"
#include "audit/encoding.h"
#include "audit/store.h"
#include "base/file.h"
#include "base/path.h"
#include "rollback/changes.h"
#include "rollback/repository.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

// What cannot be listed is another user's, and is left alone.
Strings children_on_disk(const std::string& path) {
  try {
    const auto entry = Entry::find(path);
    return entry && entry->state().is_directory() ? entry->children() : Strings{};
  } catch (const SystemFailure& failure) {
    if (failure.error != EACCES && failure.error != ENOENT) throw;
    return {};
  }
}

}  // namespace

Baseline::Baseline(const RollbackRecord& record, std::size_t turn, const Baseline* later)
    : record_(record), turn_(turn), later_(later) {
  replay(later != nullptr ? later->turn().offset : record.file().length());
  if (record.was_interrupted()) forget_removed_directories();
  adopt_remade_directories();
}

void Baseline::replay(std::uint64_t end) {
  std::optional<DirectoryMove> move;
  record_.file().reread(turn().offset, end, [&](std::string_view type, std::string_view text, LinePlace place) {
    if (type == "left" || type == "overview" || type == "command") return;
    if (type == "before") {
      const FileState state = state_in_line(text);
      return take_before(path_in_line(text), state, Saved::of(state, place), is_by_others(text));
    }
    const Json line = parse_object(text);
    const std::string path = text_member(line, "path");
    if (type == "other") {
      contest(path, text_member(line, "inode"));
    } else if (type == "rename") {
      move = DirectoryMove::in_line(line);
    } else if (type == "renamed") {
      if (move && flag_member(line, "succeeded")) layout_.rename(move->from, move->to, move->exchange);
      move.reset();
    } else if (type == "new" || (type == "gone" && layout_.is_renamed(path))) {
      layout_.mark_new(path);
    } else if (type == "adopt") {  // like `new` and `save`, of version 1
      layout_.adopt(path, list_member(line, "children"));
    } else if (type == "save") {
      const FileState state = state_in_line(text);
      const Saved saved = layout_.entry(path) = Saved::of(state, place);
      if (saved.is_hard_linked && !saved.lacks_content) linked_.emplace(state.inode, saved);
    }
  });
  if (move && move->has_happened()) layout_.rename(move->from, move->to, move->exchange);
}

void Baseline::take_before(const std::string& path, const FileState& state, Saved saved, bool by_others) {
  // Through another of its names, the file may have changed already.
  if (const auto twin = linked_.find(state.inode); twin != linked_.end()) saved = twin->second;
  if (saved.is_hard_linked && !saved.lacks_content) linked_.emplace(state.inode, saved);
  if (path.empty()) return;
  const auto origin = layout_.origin_of(path);
  if (origin && layout_.find(*origin) == nullptr) {
    layout_.entry(*origin) = saved;
    return;
  }
  if (!origin) return by_others ? contest(path, state.inode) : void();
  Saved& known = layout_.entry(*origin);
  const bool completes = (known.only_as_parent && saved.is_directory() && !saved.only_as_parent) ||
                         (known.lacks_content && state.is_file() && !saved.lacks_content);
  if (completes) {
    earlier_.emplace(*origin, known.line());
    known = saved;
  } else if (known.is_directory() && !saved.is_directory()) {
    // The journal is silent about what is made beneath a name that had no directory when its turn began.
    known.only_as_parent = false;
    layout_.mark_new(path);
  }
  if (completes || (!by_others && contested_slots_.empty())) return;
  const FileState first = before(*origin);
  const bool is_as_at_first = first.mode == state.mode && first.target == state.target &&
                              is_same_content(first.content, state.content) && first.modified == state.modified;
  if (by_others && !is_as_at_first) contest(path, state.inode);
  if (is_as_at_first) contested_slots_.erase(*origin);
}

void Baseline::contest(const std::string& path, const std::string& inode) {
  contested_slots_.insert(layout_.slot_of(path));
  contested_inodes_.insert(inode);
}

void Baseline::forget_removed_directories() {
  const Layout::Paths placed = layout_.placed();
  for (const auto& [path, origin] : placed) {
    if (!origin.empty() && !look(path).state.is_directory()) layout_.mark_new(path);
  }
}

// A directory that was removed and made again is the same one to the user, and to a restore that is repeated.
void Baseline::adopt_remade_directories() {
  if (layout_.placed().empty()) return;
  for (const auto& [origin, saved] : layout_.saved()) {
    if (!saved.is_directory() || layout_.location_of(std::string(origin))) continue;
    const auto parent = layout_.location_of(std::string(parent_path(origin)));
    if (!parent) continue;
    const std::string path = join_path(*parent, base_name(origin));
    if (!layout_.is_renamed(path) && look(path).state.is_directory()) layout_.adopt(path, children(path));
  }
}

FileState Baseline::before(std::string_view origin) const {
  const Saved* saved = layout_.find(origin);
  if (saved == nullptr || !saved->exists()) return {};
  FileState state = state_in_line(record_.file().line_at(saved->line()));
  state.only_as_parent = saved->only_as_parent;
  if (const auto earlier = earlier_.find(origin); earlier != earlier_.end()) {
    const FileState first = state_in_line(record_.file().line_at(earlier->second));
    state.modified = first.modified;
    state.mode = first.mode;
  }
  return state;
}

Sighting Baseline::at_start(const std::string& origin) const {
  const Saved* saved = layout_.find(origin);
  if (saved != nullptr && !saved->lacks_content) return {before(origin), ""};
  const auto location = layout_.location_of(origin);
  return location ? look(*location) : Sighting{};
}

Strings Baseline::children_at_start(const std::string& origin) const {
  const auto location = layout_.location_of(origin);
  Strings names = location ? children(*location) : Strings{};
  std::erase_if(names, [&](const std::string& name) { return layout_.find(join_path(origin, name)) != nullptr; });
  const Layout::SavedPaths& saved = layout_.saved();
  for (auto next = saved.lower_bound(origin + "/"); next != saved.end() && is_within(next->first, origin); ++next) {
    if (next->second.exists() && parent_path(next->first) == origin) names.emplace_back(base_name(next->first));
  }
  return names;
}

Sighting Baseline::look(const std::string& path) const {
  return later_ != nullptr ? later_->at_start(path) : Sighting{state_at(path), path};
}

Strings Baseline::children(const std::string& path) const {
  return later_ != nullptr ? later_->children_at_start(path) : children_on_disk(path);
}

std::string Baseline::read(const Sighting& file, std::size_t limit) const {
  if (!file.state.is_file()) return "";
  if (file.state.size > limit) throw SystemFailure{EFBIG};
  if (file.disk_path.empty()) return record_.objects().read(file.state.content, file.state.size);
  auto bytes = read_all(Entry::at(file.disk_path).open(O_RDONLY).get(), limit);
  insist(bytes.has_value());
  return std::move(*bytes);
}

bool Baseline::is_as_left(const std::string& path, const FileState& now) const {
  if (!now.exists() || now.is_directory()) return true;
  const bool is_contested = !contested_inodes_.empty() &&
                            (contested_inodes_.contains(now.inode) || contested_slots_.contains(layout_.slot_of(path)));
  return !is_contested && record_.authorship().is_runs(path, now);
}

// Of hard-linked files that have changed or lost a name, and have other names that the run never used.
std::set<std::string> Baseline::inodes_with_unknown_names() const {
  std::map<std::string, std::uint64_t> names;
  std::set<std::string> inodes;
  for (const auto& [origin, saved] : layout_.saved()) {
    if (!saved.is_hard_linked) continue;
    const FileState first = before(origin);
    ++names[first.inode];
    const auto location = layout_.location_of(std::string(origin));
    const Sighting now = location ? look(*location) : Sighting{};
    if (now.state.inode != first.inode || compare_file(first, now)) inodes.insert(first.inode);
  }
  for (const auto& [inode, saved] : linked_) {
    if (names[inode] == 0) inodes.insert(inode);
    if (names[inode] >= state_in_line(record_.file().line_at(saved.line())).links) inodes.erase(inode);
  }
  return inodes;
}

// Such a name may hold a changed content, and is what a lost name is linked to again.
void Baseline::find_other_names() {
  const std::set<std::string> inodes = inodes_with_unknown_names();
  for (Strings pending{record_.info().workspace}; !inodes.empty() && !pending.empty();) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (record_.info().excludes(path)) continue;
    try {
      const FileState now = state_at(path);
      const auto twin = inodes.contains(now.inode) ? linked_.find(now.inode) : linked_.end();
      const auto origin = twin != linked_.end() ? layout_.origin_of(path) : std::nullopt;
      if (origin && layout_.find(*origin) == nullptr) layout_.entry(*origin) = twin->second;
      if (!now.is_directory()) continue;
      for (const std::string& child : children_on_disk(path)) pending.push_back(join_path(path, child));
    } catch (const SystemFailure& failure) {
      if (failure.error != EACCES && failure.error != ENOENT) throw;
    }
  }
}

// A write that comes while this run has the file open leaves no other trace.
void Baseline::find_other_runs_changes() {
  constexpr std::int64_t kRecordingDelay = 10'000'000;
  const RollbackInfo& info = record_.info();
  const AuditStore store(record_.state_dir());
  const std::string until = info.ended.empty() ? format_time() : info.ended;
  for (const std::string& id : list_directory(store.directory())) {
    if (id == info.id || !is_run_id(id) || start_time_of(id) > until) continue;
    const Fd log = open_path(store.events(id), O_RDONLY | O_NONBLOCK);
    if (!log || state_of(log.get()).modified.text() < turn().started) continue;
    if (RollbackInfo::peek(record_.state_dir(), id).restored) continue;
    LineReader reader(log.get());
    while (const auto line = reader.next()) {
      if (type_of_line(*line) != "change") continue;
      const Json event = parse_object(*line);
      const std::string time = text_member(event, "time");
      const std::string path = text_member(event, "path");
      const auto origin = layout_.origin_of(path);
      if (time < turn().started || time > until || (origin && layout_.find(*origin) == nullptr)) continue;
      if (origin && time <= FileTime::of(before(*origin).changed.total() + kRecordingDelay).text()) continue;
      if (!is_git_index(path)) contest(path, "");
    }
  }
}

}  // namespace cordon
