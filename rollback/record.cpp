#include "rollback/record.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/chain.h"
#include "audit/encoding.h"
#include "audit/store.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kOverwriteType = "claim";  // its name in version 1 of the journal
constexpr const char* kJournal = "/journal.ndjson";
constexpr std::size_t kSumLength = std::string_view(R"(,"sum":"01234567"})").size();

std::string with_sum(std::string_view unclosed) {
  return fmt::format(R"({},"sum":"{}"}})", unclosed, sha256_hex(unclosed).substr(0, 8));
}

std::string line_of(const Json& json) {
  const std::string text = json.dump();
  return with_sum(std::string_view(text).substr(0, text.size() - 1)) + "\n";
}

Json list_json(const Strings& values) {
  Json list = Json::array();
  for (const std::string& value : values) list.push_back(bytes_to_json(value));
  return list;
}

Json save_json(const std::string& origin, const FileState& state) {
  Json json{{"type", "save"}, {"path", bytes_to_json(origin)}, {"mode", state.mode}};
  if (!state.exists()) return json;
  json["uid"] = state.uid;
  json["gid"] = state.gid;
  json["size"] = state.size;
  json["links"] = state.links;
  json["mtime"] = state.modified.seconds;
  json["mtime_ns"] = state.modified.nanoseconds;
  json["inode"] = state.inode;
  if (!state.target.empty()) json["target"] = bytes_to_json(state.target);
  if (!state.content.empty()) json["content"] = state.content;
  if (state.only_as_parent) json["only_as_parent"] = true;
  for (const auto& [name, value] : state.xattrs) {
    json["xattrs"].push_back(bytes_to_json(name));
    json["xattrs"].push_back(bytes_to_json(value));
  }
  return json;
}

FileState state_from(const Json& json) {
  FileState state{.mode = static_cast<mode_t>(number_member(json, "mode")),
                  .uid = static_cast<uid_t>(number_member(json, "uid")),
                  .gid = static_cast<gid_t>(number_member(json, "gid")),
                  .size = static_cast<std::uint64_t>(number_member(json, "size")),
                  .links = static_cast<std::uint64_t>(number_member(json, "links")),
                  .modified = {number_member(json, "mtime"), number_member(json, "mtime_ns")},
                  .inode = text_member(json, "inode"),
                  .target = text_member(json, "target"),
                  .content = text_member(json, "content"),
                  .only_as_parent = flag_member(json, "only_as_parent")};
  const Strings xattrs = list_member(json, "xattrs");
  for (std::size_t i = 0; i + 1 < xattrs.size(); i += 2) state.xattrs[xattrs[i]] = xattrs[i + 1];
  return state;
}

// False if the line is about something else.
bool apply_to_info(RollbackInfo& info, const std::string& type, const Json& line) {
  if (type == "start") {
    info.started = text_member(line, "time");
    info.argv = list_member(line, "argv");
    info.workspace = text_member(line, "workspace");
    info.exclusions = list_member(line, "exclusions");
  } else if (type == "end") {
    info.change_count = static_cast<std::uint64_t>(number_member(line, "change_count"));
    info.killed = flag_member(line, "killed");
  } else if (type == "restored") {
    info.restored = flag_member(line, "complete");
  } else {
    return false;
  }
  return true;
}

bool was_directory(const Layout& layout, const std::string& path) {
  const auto before = layout.saved.find(layout.origin_of(path).value_or(""));
  return before != layout.saved.end() && before->second.is_directory();
}

bool matches_exclusion(const std::string& pattern, const Strings& names) {
  Strings wanted = split(pattern, '/');
  std::erase(wanted, ".");
  // A pattern matches at any depth already.
  if (wanted.size() > 1 && wanted.front() == "**") wanted.erase(wanted.begin());
  const auto fits = [](const std::string& name, const std::string& part) { return wildcard_match(part, name); };
  return !wanted.empty() && std::search(names.begin(), names.end(), wanted.begin(), wanted.end(), fits) != names.end();
}

}  // namespace

std::string rollback_root(const std::string& state_dir) {
  return state_dir + "/rollback";
}

std::string rollback_pool(const std::string& state_dir) {
  return rollback_root(state_dir) + "/.shared";
}

Strings rollback_ids(const std::string& state_dir) {
  Strings ids = list_directory(rollback_root(state_dir));
  std::erase_if(ids, [](const std::string& name) { return !is_run_id(name); });
  std::ranges::sort(ids);
  return ids;
}

std::string fingerprint(const std::string& path, const FileState& state) {
  return sha256_hex(fmt::format("{}/{}/{}/{}.{}/{}", base_name(path), state.mode, state.size, state.modified.seconds,
                                state.modified.nanoseconds, state.target))
      .substr(0, 20);
}

RollbackInfo RollbackInfo::peek(const std::string& state_dir, const std::string& id) {
  const std::string path = join_path(rollback_root(state_dir), id) + kJournal;
  RollbackInfo info{.id = id, .started = start_time_of(id), .running = is_run_locked(path)};
  const Fd journal = open_path(path, O_RDONLY | O_NONBLOCK);
  LineReader reader(journal.get());
  while (const auto line = reader.next()) {
    const std::string type(type_of_line(*line));
    if (type == "start" || type == "end" || type == "restored") apply_to_info(info, type, parse_object(*line));
  }
  return info;
}

RollbackRecord::RollbackRecord(const std::string& state_dir, const std::string& id)
    : directory_(join_path(rollback_root(state_dir), id)), objects_(directory_ + "/objects"), info_{.id = id} {}

RollbackRecord RollbackRecord::create(const std::string& state_dir, RollbackInfo info) {
  RollbackRecord record(state_dir, info.id);
  make_directories(record.directory_);
  try {
    record.journal_ = open_path(record.directory_ + kJournal, O_RDWR | O_CREAT | O_EXCL, 0600);
    insist(record.journal_ && take_run_lock(record.journal_.get()));
    record.append({{"type", "start"},
                   {"version", 1},
                   {"time", format_time()},
                   {"argv", list_json(info.argv)},
                   {"workspace", bytes_to_json(info.workspace)},
                   {"exclusions", list_json(info.exclusions)}});
  } catch (const SystemFailure& failure) {
    if (failure.error != EEXIST) remove_tree(record.directory_);
    errno = failure.error;
    throw_errno("rollback-unwritable", "start the rollback journal in " + record.directory_);
  }
  return record;
}

RollbackRecord RollbackRecord::load(const std::string& state_dir, const std::string& id) {
  RollbackRecord record(state_dir, id);
  record.journal_ = open_path(record.directory_ + kJournal, O_RDWR | O_NONBLOCK);
  if (!record.journal_ && errno == ENOENT) {
    throw Error("rollback-damaged", "the journal of run " + id + " is missing", "see `cordon rollback cleanup`", 1);
  }
  if (!record.journal_) throw_errno("file-unreadable", "open " + record.directory_ + kJournal);
  const bool running = !take_run_lock(record.journal_.get());
  record.replay();
  record.info_.running = running;
  // The writer died inside a rename, so the disk has to say how it went.
  if (const auto rename = record.renaming_) {
    try {
      const bool at_source = !rename->from.empty() && state_at(rename->from).inode == rename->inode;
      record.after_rename(rename->from.empty() ? state_at(rename->to).inode != rename->inode : !at_source);
    } catch (const SystemFailure& failure) {
      errno = failure.error;
      throw_errno("rollback-failed", "look at " + rename->from + " and " + rename->to);
    }
  }
  return record;
}

// An unfinished last line allowed no change, and is written over.
void RollbackRecord::replay() {
  LineReader reader(journal_.get());
  std::uint64_t number = 0;
  while (const auto line = reader.next()) {
    const Json json = parse_object(*line);
    const bool sound = line->size() > kSumLength && with_sum(line->substr(0, line->size() - kSumLength)) == *line;
    if (++number == 1 && sound && number_member(json, "version") != 1) {
      throw Error("rollback-version", "run " + info_.id + " was saved by a newer cordon", "use that version", 1);
    }
    if (!sound) {
      throw Error("rollback-damaged", fmt::format("line {} of {}{} is damaged", number, directory_, kJournal),
                  "the old contents are still in objects/ beside it, named as its other lines say", 1);
    }
    apply(json);
  }
  length_ = reader.offset();
}

void RollbackRecord::apply(const Json& line) {
  const std::string type = text_member(line, "type");
  const std::string path = text_member(line, "path");
  if (type == "restored") shared_.clear();
  if (apply_to_info(info_, type, line)) return;
  if (type == "save") {
    const FileState& state = layout_.saved[path] = state_from(line);
    if (state.is_hard_linked() && !state.content.empty()) linked_origins_.emplace(state.inode, path);
  } else if (type == "rename") {
    renaming_ = {text_member(line, "from"), text_member(line, "to"), flag_member(line, "exchange"),
                 text_member(line, "inode")};
  } else if (type == "renamed") {
    if (renaming_ && flag_member(line, "succeeded"))
      layout_.rename(renaming_->from, renaming_->to, renaming_->exchange);
    renaming_.reset();
  } else if (type == "new") {
    layout_.mark_new(path);
  } else if (type == "adopt") {
    layout_.adopt(path, list_member(line, "children"));
  } else if (type == "left") {
    for (std::string& print : list_member(line, "fingerprints")) fingerprints_.insert(std::move(print));
  } else if (type == kOverwriteType) {
    shared_.insert(text_member(line, "inode"));
    fingerprints_.insert(text_member(line, "becomes"));
  }
}

void RollbackRecord::append(const Json& line) {
  if (!info_.running) {
    const std::string text = unwritten_ + line_of(line);
    const auto end = static_cast<off_t>(length_);
    if (::lseek(journal_.get(), end, SEEK_SET) < 0 || !write_all(journal_.get(), text)) {
      const int error = errno;
      insist(::ftruncate(journal_.get(), end) == 0);
      throw SystemFailure{error};
    }
    length_ += text.size();
    unwritten_.clear();
  }
  apply(line);
}

bool RollbackRecord::excludes(std::string_view path) const {
  if (info_.exclusions.empty()) return false;
  const Strings names = split(is_within(path, info_.workspace) ? path.substr(info_.workspace.size()) : path, '/');
  return std::ranges::any_of(info_.exclusions, [&](const std::string& pattern) {
    return pattern.starts_with('/') ? is_within(path, lexical_path(pattern)) : matches_exclusion(pattern, names);
  });
}

void RollbackRecord::save(const std::string& origin, const FileState& state) {
  append(save_json(origin, state));
}

void RollbackRecord::remember(const std::string& path) {
  save_once(std::string(parent_path(path)), true, false);
  save_once(path, false, false);
}

void RollbackRecord::save_once(const std::string& path, bool only_as_parent, bool even_if_excluded) {
  const auto origin = layout_.origin_of(path);
  if (!origin) return;
  const auto known = layout_.saved.find(*origin);
  const FileState* earlier = known == layout_.saved.end() ? nullptr : &known->second;
  const bool lacks_content = earlier != nullptr && earlier->is_file() && earlier->content.empty();
  if (earlier != nullptr && !lacks_content && (only_as_parent || !earlier->only_as_parent)) return;
  if (!even_if_excluded && excludes(*origin)) return;
  const auto entry = Entry::find(path);
  if (!entry) return;
  FileState state = entry->state();
  if (only_as_parent && !state.is_directory()) return;
  if (earlier != nullptr && earlier->only_as_parent) {
    if (!state.is_directory()) state = *earlier;
    state.modified = earlier->modified;
    state.only_as_parent = false;
  } else {
    state.only_as_parent = only_as_parent;
  }
  // Through another of its names, the file may have changed already.
  if (const auto twin = linked_origins_.find(state.inode); state.is_file() && twin != linked_origins_.end()) {
    return save(*origin, FileState(layout_.saved.at(twin->second)));
  }
  if (state.is_file()) return save_file(*origin, *entry, std::move(state));
  if (state.is_directory() && entry->state().exists()) state.xattrs = read_xattrs(entry->handle().get());
  save(*origin, state);
}

void RollbackRecord::save_file(const std::string& origin, const Entry& entry, FileState state) {
  // Reading it takes a change of mode, which a kill must not make last.
  if ((state.mode & S_IRUSR) == 0) save(origin, state);
  const Fd file = entry.open(O_RDONLY);
  state.xattrs = read_xattrs(file.get());
  state.content = objects_.save(file.get());
  save(origin, state);
}

bool RollbackRecord::matters(const std::string& path) const {
  return !path.empty() && (layout_.has_placed_within(path) || !excludes(layout_.origin_of(path).value_or(path)));
}

void RollbackRecord::save_tree(const std::string& path) {
  for (Strings pending{path}; !pending.empty();) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    if (!matters(next)) continue;
    save_once(next, false, false);
    const auto entry = Entry::find(next);
    if (!entry || !entry->state().is_directory()) continue;
    for (const std::string& name : entry->children()) pending.push_back(join_path(next, name));
  }
}

void RollbackRecord::before_rename(const std::string& from, const std::string& to, bool exchange) {
  renaming_.reset();
  if (from == to || (!matters(from) && !matters(to))) return;
  for (const std::string& side : {from, to}) {
    if (!side.empty()) remember(side);
  }
  const FileState source = from.empty() ? FileState{} : state_at(from);
  const FileState target = to.empty() ? FileState{} : state_at(to);
  // What comes in from outside may be a directory, which must not pass for one that once had its name.
  const bool comes_in = from.empty() || (exchange && to.empty());
  const bool moves_directory = source.is_directory() || (exchange && target.is_directory());
  if (!moves_directory && !(comes_in && was_directory(layout_, from.empty() ? to : from))) return;
  if (to.empty()) save_tree(from);
  if (from.empty() && exchange) save_tree(to);
  for (const std::string& side : {from, to}) {
    if (!side.empty()) save_once(side, false, true);
  }
  append({{"type", "rename"},
          {"from", bytes_to_json(from)},
          {"to", bytes_to_json(to)},
          {"exchange", exchange},
          {"inode", from.empty() ? target.inode : source.inode}});
}

void RollbackRecord::after_rename(bool succeeded) noexcept {
  if (!renaming_) return;
  const Json line{{"type", "renamed"}, {"succeeded", succeeded}};
  try {
    append(line);
  } catch (const SystemFailure&) {
    unwritten_ = line_of(line);
    apply(line);
  }
}

void RollbackRecord::mark_new(const std::string& path) {
  append({{"type", "new"}, {"path", bytes_to_json(path)}});
}

void RollbackRecord::adopt(const std::string& path, const Strings& children) {
  append({{"type", "adopt"}, {"path", bytes_to_json(path)}, {"children", list_json(children)}});
}

void RollbackRecord::end(const Strings& fingerprints, std::uint64_t change_count, bool killed) {
  constexpr std::ptrdiff_t kPerLine = 1000;
  for (auto first = fingerprints.begin(); first != fingerprints.end();) {
    const auto last = first + std::min(kPerLine, fingerprints.end() - first);
    append({{"type", "left"}, {"fingerprints", list_json({first, last})}});
    first = last;
  }
  append({{"type", "end"}, {"time", format_time()}, {"change_count", change_count}, {"killed", killed}});
}

void RollbackRecord::begin_overwrite(const FileState& file, const FileState& becomes) {
  append({{"type", kOverwriteType}, {"inode", file.inode}, {"becomes", fingerprint(file.inode, becomes)}});
}

void RollbackRecord::end_restore(bool complete) {
  append({{"type", "restored"}, {"time", format_time()}, {"complete", complete}});
}

bool RollbackRecord::is_as_left(const std::string& path, const FileState& state) const {
  return !info_.change_count || !state.exists() || state.is_directory() || shared_.contains(state.inode) ||
         fingerprints_.contains(fingerprint(path, state)) || fingerprints_.contains(fingerprint(state.inode, state));
}

}  // namespace cordon
