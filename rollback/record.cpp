#include "rollback/record.h"

#include <sys/file.h>

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "audit/chain.h"
#include "audit/disk.h"
#include "audit/encoding.h"
#include "audit/run_order.h"
#include "audit/store.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kJournal = "/journal.ndjson";
constexpr const char* kSummary = "/summary.json";
constexpr std::size_t kLargestSummary = 4096;
constexpr std::array<std::string_view, 5> kTurnNames{"start", "prompt", "mark", "restore", "resumed"};

Json list_json(const Strings& values) {
  Json list = Json::array();
  for (const std::string& value : values) list.push_back(bytes_to_json(value));
  return list;
}

void apply_to_info(RollbackInfo& info, std::string_view type, const Json& line) {
  if (type == "start") {
    info.started = text_member(line, "time");
    info.argv = list_member(line, "argv");
    info.workspace = text_member(line, "workspace");
    info.exclusions = list_member(line, "exclusions");
  } else if (type == "end") {
    info.ended = text_member(line, "time");
    info.killed = flag_member(line, "killed");
    if (const std::int64_t count = number_member(line, "change_count", -1); count >= 0) info.change_count = count;
  }
  if (type == "restored" || type == "mark") info.restored = flag_member(line, "complete");
  info.lost = info.lost || flag_member(line, "lost");
}

Json read_summary(const std::string& directory) {
  return parse_object(try_read_file(directory + kSummary, kLargestSummary).value_or(""));
}

std::uint64_t synced_length(const Json& summary) {
  return static_cast<std::uint64_t>(number_member(summary, "length"));
}

std::int64_t last_sign_of_life(const std::string& directory) {
  constexpr std::int64_t kSlack = std::int64_t{4} * kHeartbeatMilliseconds * 1'000'000;
  return state_of(open_path(directory, O_PATH).get()).modified.total() + kSlack;
}

bool is_being_restored(const std::string& directory) {
  const Fd handle = open_path(directory, O_RDONLY | O_DIRECTORY);
  return ::flock(handle.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

Fd lock_for_restoring(const std::string& directory, const std::string& id) {
  Fd handle = open_path(directory, O_RDONLY | O_DIRECTORY);
  // is_being_restored() holds it for an instant.
  for (int tries = 0; ::flock(handle.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) throw_errno("rollback-failed", "lock " + directory);
    if (tries == 50) throw Error("run-is-live", "run " + id + " is being restored", "wait for that", 1);
    ::usleep(10000);
  }
  return handle;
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
  return in_run_order(state_dir, std::move(ids));
}

std::string_view name_of(Turn::Kind kind) {
  return kTurnNames.at(static_cast<std::size_t>(kind));
}

RollbackInfo RollbackInfo::peek(const std::string& state_dir, const std::string& id) {
  const std::string directory = join_path(rollback_root(state_dir), id);
  RollbackInfo info{.id = id, .started = start_time_of(id), .running = is_run_locked(directory + kJournal)};
  const Fd journal = open_path(directory + kJournal, O_RDONLY | O_NONBLOCK);
  if (!journal && errno != ENOENT) throw_errno("file-unreadable", "read " + directory + kJournal);
  const std::uint64_t length = journal ? state_of(journal.get()).size : 0;
  const Json summary = read_summary(directory);
  const bool is_summed_up = length > 0 && synced_length(summary) == length;
  std::string boot;
  LineReader reader(journal.get());
  while (const auto line = reader.next()) {
    const std::string_view type = type_of_line(*line);
    if (type != "start" && type != "end" && type != "restored" && type != "mark") continue;
    const Json json = parse_object(*line);
    apply_to_info(info, type, json);
    if (type == "start") boot = text_member(json, "boot");
    if (is_summed_up) break;
  }
  if (is_summed_up) {
    apply_to_info(info, "end", summary);
    apply_to_info(info, "restored", summary);
    info.bytes = number_member(summary, "bytes");
  }
  const bool is_cut = info.workspace.empty() || length < synced_length(summary) ||
                      (info.ended.empty() && !boot.empty() && boot != boot_of(directory));
  info.lost = info.lost || (is_cut && !info.running);
  info.running = info.running || is_being_restored(directory);
  return info;
}

bool RollbackInfo::excludes(std::string_view path) const {
  if (exclusions.empty()) return false;
  const Strings names = split(is_within(path, workspace) ? path.substr(workspace.size()) : path, '/');
  return std::ranges::any_of(exclusions, [&](const std::string& pattern) {
    return pattern.starts_with('/') ? is_within(path, lexical_path(pattern)) : matches_exclusion(pattern, names);
  });
}

DirectoryMove DirectoryMove::in_line(const Json& line) {
  return {text_member(line, "from"), text_member(line, "to"), flag_member(line, "exchange"),
          text_member(line, "inode")};
}

bool DirectoryMove::has_happened() const {
  return state_at(from.empty() ? to : from).inode != inode;
}

RollbackRecord::RollbackRecord(std::string state_dir, const std::string& id, Fd journal)
    : state_dir_(std::move(state_dir)),
      directory_(join_path(rollback_root(state_dir_), id)),
      file_(std::move(journal), directory_ + kJournal),
      objects_(directory_ + "/objects"),
      info_{.id = id} {}

std::unique_ptr<RollbackRecord> RollbackRecord::create(const std::string& state_dir, const RollbackInfo& info) {
  const std::string directory = join_path(rollback_root(state_dir), info.id);
  make_directories(directory);
  note_run_started(state_dir, info.id);
  try {
    Fd journal = open_path(directory + kJournal, O_RDWR | O_CREAT | O_EXCL, 0600);
    insist(journal && take_run_lock(journal.get()));
    auto record = std::make_unique<RollbackRecord>(state_dir, info.id, std::move(journal));
    record->info_.running = true;
    record->append({{"type", "start"},
                    {"version", kJournalVersion},
                    {"time", format_time()},
                    {"argv", list_json(info.argv)},
                    {"workspace", bytes_to_json(info.workspace)},
                    {"exclusions", list_json(info.exclusions)},
                    {"boot", boot_of(directory)}});
    return record;
  } catch (const SystemFailure& failure) {
    if (failure.error != EEXIST) remove_tree(directory);
    errno = failure.error;
    throw_errno("rollback-unwritable", "start the rollback journal in " + directory);
  }
}

std::unique_ptr<RollbackRecord> RollbackRecord::load(const std::string& state_dir, const std::string& id,
                                                     Purpose purpose) {
  const std::string directory = join_path(rollback_root(state_dir), id);
  const bool writes = purpose == Purpose::restore;
  Fd journal = open_path(directory + kJournal, (writes ? O_RDWR : O_RDONLY) | O_NONBLOCK);
  if (!journal && errno != ENOENT) throw_errno("file-unreadable", "open " + directory + kJournal);
  const bool found = static_cast<bool>(journal);
  auto record = std::make_unique<RollbackRecord>(state_dir, id, std::move(journal));
  if (writes) record->restore_lock_ = lock_for_restoring(directory, id);
  // Before the journal is read: a writer that ends meanwhile must not pass for a killed one.
  const bool is_restored = !writes && is_being_restored(directory);
  const bool running = is_run_locked(directory + kJournal);
  const std::uint64_t expected = synced_length(read_summary(directory));
  if (found) record->read_on();
  if (record->turns_.empty()) {
    throw Error("rollback-damaged", "the journal of run " + id + " is lost: it is " + (found ? "empty" : "missing"),
                "nothing of that run can be undone; `cordon rollback cleanup " + id + "` removes it", 1);
  }
  record->info_.running = running && record->info_.ended.empty();
  record->info_.lost = record->info_.lost || record->file_.length() < expected || record->file_.ends_in_zeros();
  try {
    if (record->info_.running || is_restored) {
      if (record->busy_since_ && !writes) record->authorship_.add_span(*record->busy_since_, Authorship::kForEver);
    } else {
      record->settle(writes);
    }
  } catch (const SystemFailure& failure) {
    errno = failure.error;
    throw_errno("rollback-failed", "work out what run " + id + " left behind");
  }
  return record;
}

void RollbackRecord::read_on() {
  file_.read_on([this](std::string_view type, std::string_view line, LinePlace place) {
    if (type == "before" || type == "save") return;
    apply(type, type == "overview" ? Json() : parse_object(line), place);
  });
}

void RollbackRecord::catch_up() {
  read_on();
  if (restoring_) settle(true);
}

// Says what a killed writer could not. A reader works it out anew each time.
void RollbackRecord::settle(bool writes) {
  const bool restarted = !boot_.empty() && boot_ != boot_of(directory_);
  if (restarted) authorship_.ignore_sizes();
  const std::int64_t alive_until = last_sign_of_life(directory_);
  const auto say = [&](const Json& line) { writes ? append(line) : apply(text_member(line, "type"), line, {}); };
  const auto ending = [&](const char* type) {
    return Json{{"type", type},
                {"time", FileTime::of(alive_until).text()},
                {"killed", true},
                {"lost", info_.lost || restarted},
                {"alive_until", alive_until}};
  };
  if (moving_) say({{"type", "renamed"}, {"succeeded", moving_->has_happened()}});
  if (restoring_) say(ending("restored"));
  if (info_.ended.empty() && !info_.running) say(ending("end"));
}

void RollbackRecord::apply(std::string_view type, const Json& line, LinePlace place) {
  apply_to_info(info_, type, line);
  if (type == "start" || type == "mark") {
    const auto* kind = std::ranges::find(kTurnNames, type == "start" ? "start" : text_member(line, "kind"));
    turns_.push_back({.kind = kind == kTurnNames.end() ? Turn::Kind::mark : Turn::Kind(kind - kTurnNames.begin()),
                      .label = text_member(line, "label"),
                      .started = text_member(line, "time"),
                      .offset = place.offset,
                      .back_to = static_cast<std::size_t>(number_member(line, "back_to")),
                      .of_chosen_paths = flag_member(line, "of_chosen_paths"),
                      .discards = flag_member(line, "discards")});
    restoring_ = turns_.back().kind == Turn::Kind::restore;
    if (line.contains("boot")) boot_ = text_member(line, "boot");
    if (type == "start" && file_.version() == 1) {
      authorship_.expect_version_1();
      busy_since_ = 0;
    }
  } else if (turns_.empty()) {
    return;
  } else if (type == "left") {
    apply_left(line);
  } else if (type == "end" || type == "restored") {
    turns_.back().interrupted = turns_.back().interrupted || (restoring_ && flag_member(line, "killed"));
    if (restoring_) turns_.back().had_problems = flag_member(line, "had_problems");
    apply_ending(line);
  } else if (type == "command") {
    turns_.back().commands.push_back(text_member(line, "text"));
  } else if (type == "overview") {
    turns_.back().overview = place;
  } else if (type == "rename") {
    moving_ = DirectoryMove::in_line(line);
  } else if (type == "renamed") {
    moving_.reset();
  } else if (type == "claim") {  // version 1: a restore began to overwrite a file in place
    authorship_.hold(text_member(line, "inode"));
  }
}

void RollbackRecord::apply_left(const Json& line) {
  for (const std::string& print : list_member(line, "fingerprints"))
    authorship_.add(parse_unsigned(print.substr(0, 2 * sizeof(Fingerprint)), 16).value_or(0));
  for (const std::string& inode : list_member(line, "released")) authorship_.release(inode);
  for (const std::string& inode : list_member(line, "held")) authorship_.hold(inode);
  if (!line.contains("time")) return;
  const std::int64_t since = number_member(line, "busy_since");
  busy_since_ = since == 0 ? std::nullopt : std::optional(since);
  turns_.back().last_change = text_member(line, "time");
}

void RollbackRecord::apply_ending(const Json& line) {
  const std::int64_t until = number_member(line, "alive_until");
  if (busy_since_ && until != 0) authorship_.add_span(*busy_since_, until);
  if (!info_.ended.empty()) authorship_.end_holds(until);
  // After a restore of a live run, the run may have been killed too.
  if (!info_.ended.empty() || !flag_member(line, "killed")) busy_since_.reset();
  restoring_ = false;
}

bool RollbackRecord::was_interrupted() const {
  return info_.killed || std::ranges::any_of(turns_, &Turn::interrupted);
}

void RollbackRecord::append(const Json& line) {
  std::string text = line.dump();
  text.pop_back();
  apply(text_member(line, "type"), line, file_.append(text));
}

void RollbackRecord::begin_turn(const Turn& turn) {
  Json line{
      {"type", "mark"}, {"kind", name_of(turn.kind)}, {"time", format_time()}, {"label", bytes_to_json(turn.label)}};
  if (turn.kind == Turn::Kind::restore)
    line.update({{"back_to", turn.back_to},
                 {"of_chosen_paths", turn.of_chosen_paths},
                 {"discards", turn.discards},
                 {"boot", boot_of(directory_)}});
  append(line);
}

void RollbackRecord::note_gap() {
  if (!std::exchange(info_.lost, true)) file_.append_or_postpone(R"({"type":"gap","lost":true)");
}

void RollbackRecord::end_run(std::uint64_t change_count) {
  append({{"type", "end"},
          {"time", format_time()},
          {"change_count", change_count},
          {"killed", false},
          {"alive_until", FileTime::now().total()}});
}

void RollbackRecord::end_restore(bool had_problems) {
  const Turn& turn = turns_.back();
  append({{"type", "restored"},
          {"time", format_time()},
          {"complete", turn.back_to == 0 && !turn.of_chosen_paths && !had_problems},
          {"had_problems", had_problems},
          {"lost", info_.lost},
          {"alive_until", FileTime::now().total()}});
}

void RollbackRecord::sync() {
  objects_.sync();
  insist(::fdatasync(file_.fd()) == 0);
  if (std::exchange(names_synced_, true)) return;
  for (const std::string& directory : {directory_, rollback_root(state_dir_), state_dir_}) sync_path(directory);
}

void RollbackRecord::close() {
  if (info_.ended.empty()) return;
  objects_.share(rollback_pool(state_dir_));
  std::uint64_t blocks = static_cast<std::uint64_t>(status_of(file_.fd()).value_or(FileStatus{}).st_blocks);
  for (const std::string& name : list_directory(directory_ + "/objects"))
    blocks +=
        static_cast<std::uint64_t>(link_status_of(directory_ + "/objects/" + name).value_or(FileStatus{}).st_blocks);
  constexpr std::uint64_t kOwnBytes = 3 * 4096;  // the two directories and the summary
  const Json summary{
      {"length", file_.length()},  {"bytes", blocks * 512 + kOwnBytes},
      {"time", info_.ended},       {"change_count", info_.change_count ? Json(*info_.change_count) : Json()},
      {"killed", info_.killed},    {"lost", info_.lost},
      {"complete", info_.restored}};
  // Without it the journal is read, so a failure costs only time.
  write_all(open_path(directory_ + kSummary, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(), summary.dump());
}

}  // namespace cordon
