#include "rollback/journal.h"

#include <algorithm>
#include <atomic>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/redact.h"
#include "base/file.h"
#include "base/path.h"
#include "rollback/overview.h"
#include "rollback/repository.h"
#include "rollback/syncer.h"
#include "rollback/watch.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Lock = std::unique_lock<std::mutex>;

// Forgetting what is saved costs only a second line for a path, which a reader passes over.
constexpr std::size_t kMostRemembered = 30000;
constexpr std::size_t kMostCommands = 50;
constexpr std::size_t kLongestCommand = 300;

int errno_of(const std::function<void()>& action) {
  try {
    action();
    return 0;
  } catch (const SystemFailure& failure) {
    return failure.error;
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  } catch (const std::exception&) {
    return EIO;
  }
}

class Finally {
 public:
  explicit Finally(std::function<void()> action) : action_(std::move(action)) {}
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;
  ~Finally() { action_(); }

 private:
  std::function<void()> action_;
};

// What this thread's hooks have begun.
thread_local struct {
  bool is_open = false;
  bool is_moving = false;  // it has `move_mutex_`
  Strings directories;     // that it may remove
} call;

// `mutex_` guards the record and the layout. It is never held while a file is looked at or copied, or the watch called.
class FileJournal final : public RollbackJournal {
 public:
  FileJournal(RollbackRecord& record, std::unique_ptr<RollbackRecord> owned, bool keeps_contents)
      : owned_(std::move(owned)), record_(record), keeps_contents_(keeps_contents) {}

  const std::string& directory() const override { return directory_; }

  int before_change(const std::string& path) override {
    return guarded([&] {
      forget_if_large();
      remember(path);
    });
  }

  int before_rename(const std::string& from, bool from_tracked, const std::string& to, bool to_tracked,
                    bool exchange) override {
    const int error = guarded([&] { prepare_rename({from_tracked ? from : "", to_tracked ? to : "", exchange}); });
    if (error != 0) after_rename(false);
    return error;
  }

  void after_rename(bool succeeded) override {
    if (!std::exchange(call.is_moving, false)) return;
    Lock lock(mutex_);
    const std::optional<DirectoryMove> move = std::exchange(move_, std::nullopt);
    const std::string arrival = std::exchange(arrival_, "");
    if (move)
      record_.file().append_or_postpone(std::string(R"({"type":"renamed","succeeded":)") +
                                        (succeeded ? "true" : "false"));
    if (move && succeeded) follow(*move);
    renaming_ = false;
    lock.unlock();
    watch_.end_move(move && succeeded ? &*move : nullptr);
    move_mutex_.unlock();
    // No hook has seen what comes in with a directory.
    if (!arrival.empty() && succeeded)
      errno_of([&] { walk(arrival, [&](const std::string& path) { watch_.add(path); }); });
  }

  void after_call() override {
    if (!std::exchange(call.is_open, false)) return;
    after_rename(false);
    for (const std::string& path : std::exchange(call.directories, {})) {
      errno_of([&] {
        if (state_at_canonical(path).is_directory()) return;
        const Lock lock(mutex_);
        record_.file().append_or_postpone(R"({"type":"gone","path":)" + quote_bytes(path));
        if (layout_.is_renamed(path)) layout_.mark_new(path);
      });
    }
    watch_.end_call();
  }

  void note_command(const std::string& script) override {
    errno_of([&] {
      const Lock lock(mutex_);
      if (lent_ || finished_) return;
      begin_turn_if_resumed();
      if (record_.turns().back().commands.size() >= kMostCommands) return;
      record_.append({{"type", "command"}, {"text", bytes_to_json(script.substr(0, kLongestCommand))}});
    });
  }

  std::size_t mark(const Turn& turn) override {
    const std::lock_guard one_at_a_time(turn_mutex_);
    const Finally resume([this] { watch_.resume(); });
    watch_.pause();
    Lock lock(mutex_);
    write_overview();
    record_.begin_turn(turn);
    resumed_ = false;
    layout_ = {};
    const std::size_t number = record_.turns().size() - 1;
    lock.unlock();
    if (turn.kind == Turn::Kind::restore) syncer_.request();
    save_open_files();
    return number;
  }

  std::optional<Loan> lend(const std::function<void()>& other_writer) override {
    const std::lock_guard one_at_a_time(turn_mutex_);
    const Finally resume([this] { watch_.resume(); });
    watch_.pause();
    if (watch_.has_calls()) throw SystemFailure{EBUSY};
    Lock lock(mutex_);
    record_.append({{"type", "lent"}});  // with whatever was postponed
    const std::uint64_t length = record_.file().length();
    const std::size_t turns = record_.turns().size();
    lent_ = true;
    lock.unlock();
    other_writer();
    lock.lock();
    lent_ = false;
    if (const int error = errno_of([&] { record_.catch_up(); })) {
      broken_ = error;
      throw SystemFailure{error};
    }
    if (record_.turns().size() == turns) return std::nullopt;
    const std::vector<DirectoryMove> moves = moves_since(length);
    for (const DirectoryMove& move : moves) follow(move);
    layout_ = {};
    resumed_ = true;
    ++restores_;
    Loan loan{record_.turns().back(), record_.turns().at(record_.turns().back().back_to)};
    lock.unlock();
    for (const DirectoryMove& move : moves) watch_.end_move(&move);
    save_open_files();
    return loan;
  }

  Ending finish() override {
    const std::lock_guard one_at_a_time(turn_mutex_);
    if (finished_.exchange(true)) return ending_;
    // If this fails, `cordon rollback` works the rest out, as it does for a killed run.
    ending_.change_count = layout_.saved().size();
    ending_.error = errno_of([&] {
      watch_.finish();
      syncer_.hurry();
      layout_ = {};
      ending_.change_count = write_overview();
      if (record_.turns().size() > 1) ending_.change_count = list_changes(Baseline(record_, 0)).size();
      sync_contents();
      record_.end_run(ending_.change_count);
      syncer_.finish();
      record_.close();
    });
    syncer_.stop();
    owned_.reset();  // and its lock with it
    return ending_;
  }

  void finish_restore(bool had_problems) override {
    finished_ = true;
    watch_.finish();
    sync_contents();
    record_.end_restore(had_problems);
    syncer_.finish();
    record_.close();
  }

 private:
  enum class Scope : std::uint8_t { as_parent, itself, even_if_excluded };

  int guarded(const std::function<void()>& action) {
    if (finished_) return EROFS;
    return errno_of([&] {
      const std::size_t restores = restores_;
      call.is_open = true;
      watch_.begin_call();
      if (restores != restores_) throw SystemFailure{ERESTART};
      syncer_.check();
      if (broken_ != 0) throw SystemFailure{broken_};
      action();
    });
  }

  // So that a journal that has its last line has all its contents.
  void sync_contents() {
    syncer_.stop();
    record_.objects().sync();
  }

  // The caller holds the mutex, as for the next five.
  void begin_turn_if_resumed() {
    if (resumed_) record_.begin_turn({.kind = Turn::Kind::resumed});
    resumed_ = false;
  }

  // Returns the number of the turn's changes.
  std::size_t write_overview() {
    const Turn& turn = record_.turns().back();
    if (turn.kind == Turn::Kind::restore || turn.overview) return 0;
    const Baseline baseline(record_, record_.turns().size() - 1);
    const Changes changes = list_changes(baseline);
    record_.append(Overview::of(baseline, changes, Overview::Extent::bounded).line());
    return changes.size();
  }

  std::vector<DirectoryMove> moves_since(std::uint64_t offset) const {
    std::vector<DirectoryMove> moves;
    record_.file().reread(offset, UINT64_MAX, [&](std::string_view type, std::string_view line, LinePlace) {
      if (type == "rename") moves.push_back(DirectoryMove::in_line(parse_object(line)));
      if (type == "renamed" && !moves.empty() && !flag_member(parse_object(line), "succeeded")) moves.pop_back();
    });
    return moves;
  }

  void follow(const DirectoryMove& move) {
    const bool hides_from = !move.from.empty() && !move.to.empty() && !excludes(move.from) && excludes(move.to);
    const bool hides_to =
        move.exchange && !move.from.empty() && !move.to.empty() && excludes(move.from) && !excludes(move.to);
    for (std::string& path : under_excluded_names_) path = path_after_rename(path, move.from, move.to, move.exchange);
    std::erase(under_excluded_names_, "");
    if (hides_from || hides_to) under_excluded_names_.push_back(hides_from ? move.to : move.from);
    layout_.rename(move.from, move.to, move.exchange);
  }

  // A directory stays covered under whatever name it is given.
  bool excludes(const std::string& path) const {
    const auto holds = [&](const std::string& directory) { return is_within(path, directory); };
    return record_.info().excludes(layout_.origin_of(path).value_or(path)) &&
           std::ranges::none_of(under_excluded_names_, holds);
  }

  bool needs_saving(const std::string& path, Scope scope) const {
    const auto origin = layout_.origin_of(path);
    if (!origin) return false;
    const Saved* known = layout_.find(*origin);
    if (known == nullptr) return scope == Scope::even_if_excluded || !excludes(path);
    return (known->lacks_content && keeps_contents_) || (known->only_as_parent && scope != Scope::as_parent);
  }

  bool matters(const std::string& path) {
    const Lock lock(mutex_);
    const auto lies_within = [&](const std::string& directory) { return is_within(directory, path); };
    return !path.empty() && (layout_.has_placed_within(path) || !excludes(path) ||
                             std::ranges::any_of(under_excluded_names_, lies_within));
  }

  // Not between the saving of a rename's sides and its outcome, which depends on them.
  void forget_if_large() {
    const Lock lock(mutex_);
    if (layout_.saved().size() > kMostRemembered && !renaming_) layout_ = {};
  }

  void write_before(const std::string& path, const FileState& state, bool by_others) {
    const std::string line = before_line(path, state, by_others);
    const Lock lock(mutex_);
    begin_turn_if_resumed();
    const LinePlace place = record_.file().append(line);
    syncer_.request();
    const auto origin = path.empty() ? std::nullopt : layout_.origin_of(path);
    if (!origin) return;
    Saved& known = layout_.entry(*origin);
    if (known.is_directory() && !state.is_directory()) {
      known.only_as_parent = false;
      layout_.mark_new(path);
    } else {
      known = Saved::of(state, place);
    }
  }

  void write_file(const std::string& path, int file, FileState state, bool by_others) {
    state.xattrs = read_xattrs(file);
    state.content = record_.objects().save(file, state.size);
    write_before(path, state, by_others);
  }

  // Others who come for the same path wait, and nobody else does.
  void with_path(const std::string& path, const std::function<void(Lock&)>& action) {
    Lock lock(mutex_);
    path_is_free_.wait(lock, [&] { return !busy_paths_.contains(path); });
    busy_paths_.insert(path);
    const Finally release([&] {
      if (!lock) lock.lock();
      busy_paths_.erase(path);
      path_is_free_.notify_all();
    });
    action(lock);
  }

  void save_entry(const std::string& path, std::optional<Entry>& entry, FileState state, bool by_others) {
    if (state.is_directory()) state.xattrs = read_xattrs(entry->handle().get());
    // Reading it may take a change of mode, which a kill must not make last.
    if (!state.is_file() || (state.mode & S_IRUSR) == 0 || !keeps_contents_) write_before(path, state, by_others);
    if (!state.is_file() || !keeps_contents_) return;
    const Fd file = entry->open(O_RDONLY);
    entry.reset();
    write_file(path, file.get(), std::move(state), by_others);
  }

  void save(const std::string& path, Scope scope) {
    if (const Lock lock(mutex_); !needs_saving(path, scope)) return;
    with_path(path, [&](Lock& lock) {
      if (!needs_saving(path, scope)) return;
      lock.unlock();
      auto entry = Entry::find(path);
      FileState state = entry ? entry->state() : FileState{};
      if (!entry || (scope == Scope::as_parent && !state.is_directory())) return;
      state.only_as_parent = scope == Scope::as_parent;
      const bool is_at_rest = scope == Scope::itself && !watch_.has(path);
      const bool by_others = is_at_rest && !record_.authorship().is_runs(path, state);
      if (is_at_rest) watch_.add_note(path, state);  // the move that it is saved for may fail
      save_entry(path, entry, std::move(state), by_others);
    });
  }

  // Saves a path that is about to change, with its directory, and says whether someone else has changed it.
  void remember(const std::string& path) {
    note_staged(path);
    save(std::string(parent_path(path)), Scope::as_parent);
    with_path(path, [&](Lock& lock) {
      if (excludes(path)) return;
      begin_turn_if_resumed();
      const bool saves = needs_saving(path, Scope::itself);
      lock.unlock();
      const bool was_at_rest = watch_.add(path);
      FileState state = state_at_canonical(path);
      // Most changes are to a file that is new or saved, and need no more than that one look.
      auto entry = state.exists() && (saves || state.is_hard_linked()) ? std::optional(Entry::at(path)) : std::nullopt;
      const bool by_others = was_at_rest && !record_.authorship().is_runs(path, state);
      if (state.is_hard_linked()) watch_.add_hard_linked(state.inode, *entry);
      if (state.is_directory()) call.directories.push_back(path);
      if (saves) return save_entry(path, entry, std::move(state), by_others);
      if (!by_others) return;
      lock.lock();
      record_.append({{"type", "other"}, {"path", bytes_to_json(path)}, {"inode", state.inode}});
    });
  }

  // What was staged before the run first wrote to a repository needs none of the run's objects.
  void note_staged(const std::string& path) {
    const std::string git_dir(git_dir_of(path));
    if (git_dir.empty() || !owned_) return;
    if (const Lock lock(mutex_); !repositories_.insert(git_dir).second) return;
    const std::string index = git_dir + "/index";
    errno_of([&] { watch_.add_note(index, state_at(index)); });
  }

  void walk(const std::string& top, const std::function<void(const std::string&)>& visit) {
    for (Strings pending{top}; !pending.empty();) {
      const std::string next = std::move(pending.back());
      pending.pop_back();
      if (!matters(next)) continue;
      visit(next);
      const auto entry = Entry::find(next);
      if (!entry || !entry->state().is_directory()) continue;
      for (const std::string& name : entry->children()) pending.push_back(join_path(next, name));
    }
  }

  void save_tree(const std::string& top) {
    walk(top, [&](const std::string& path) {
      forget_if_large();
      save(path, Scope::itself);
    });
  }

  void prepare_rename(DirectoryMove move) {
    const std::string& from = move.from;
    const std::string& to = move.to;
    if (from == to || (!matters(from) && !matters(to))) return;
    forget_if_large();
    for (const std::string& side : {from, to}) {
      if (!side.empty()) remember(side);
    }
    const FileState source = from.empty() ? FileState{} : state_at_canonical(from);
    const FileState target = to.empty() ? FileState{} : state_at_canonical(to);
    // What comes in from outside may be a directory, which must not pass for one that once had its name.
    const bool comes_in = from.empty() || (move.exchange && to.empty());
    const bool moves_directory = source.is_directory() || (move.exchange && target.is_directory());
    const bool from_excluded = !from.empty() && !matters(from);
    if (!moves_directory && !comes_in) return;
    if (to.empty() && moves_directory) save_tree(from);
    if (from.empty() && moves_directory) save_tree(to);
    move_mutex_.lock();
    call.is_moving = true;
    Lock lock(mutex_);
    renaming_ = true;
    if (comes_in || from_excluded) arrival_ = to.empty() ? from : to;
    lock.unlock();
    watch_.begin_move();
    for (const std::string& side : {from, to}) {
      if (!side.empty()) save(side, Scope::even_if_excluded);
    }
    lock.lock();
    const Saved* replaced = layout_.find(layout_.origin_of(from.empty() ? to : from).value_or(""));
    if (!moves_directory && (replaced == nullptr || !replaced->is_directory())) return;
    move.inode = from.empty() ? target.inode : source.inode;
    record_.file().append(R"({"type":"rename","from":)" + quote_bytes(from) + R"(,"to":)" + quote_bytes(to) +
                          R"(,"inode":)" + quote_bytes(move.inode) + R"(,"exchange":)" +
                          (move.exchange ? "true" : "false"));
    move_ = move;
  }

  // A descriptor that stays open needs no hook to change its file, so the turn starts by saving it.
  void save_open_files() {
    for (const ChangeWatch::OpenFile& file : watch_.open_files()) {
      const int error = errno_of([&] {
        if (!file.handle) {
          save(std::string(parent_path(file.path)), Scope::as_parent);
          return save(file.path, Scope::even_if_excluded);
        }
        FileState state = state_of(file.handle->get());
        ++state.links;  // so that its names are searched for
        const Unlock readable(file.handle->get(), S_IRUSR);
        const Fd content = open_path(own_fd_path(file.handle->get()), O_RDONLY);
        insist(static_cast<bool>(content));
        write_file("", content.get(), state, false);
      });
      const Lock lock(mutex_);
      if (error != 0) record_.note_gap();
    }
  }

  std::unique_ptr<RollbackRecord> owned_;
  RollbackRecord& record_;
  const std::string directory_ = record_.directory();
  const bool keeps_contents_;
  std::mutex turn_mutex_;
  std::mutex move_mutex_;  // directories move one at a time, once the long copies are made
  std::atomic<std::size_t> restores_ = 0;
  std::atomic<int> broken_ = 0;  // it could not take in a restore, so it no longer knows what is saved
  std::atomic<bool> finished_ = false;
  Ending ending_;

  std::mutex mutex_;
  std::condition_variable path_is_free_;
  std::set<std::string> busy_paths_;
  Layout layout_;  // of this turn
  Strings under_excluded_names_;
  std::set<std::string> repositories_;
  std::optional<DirectoryMove> move_;
  std::string arrival_;  // where a rename may bring in a directory
  bool renaming_ = false;
  bool lent_ = false;
  bool resumed_ = false;  // after a restore, and nothing has happened since

  Syncer syncer_{[this] { record_.sync(); }};
  ChangeWatch watch_{directory_, record_.authorship(), [this](const Json& line) {
                       const Lock lock(mutex_);
                       record_.append(line);
                       syncer_.request();
                     }};
};

}  // namespace

std::unique_ptr<RollbackJournal> RollbackJournal::start(const std::string& state_dir, const RollbackInfo& run) {
  RollbackInfo info = run;
  info.argv = redact_argv(run.argv);
  std::unique_ptr<RollbackRecord> record = RollbackRecord::create(state_dir, info);
  RollbackRecord& borrowed = *record;
  return std::make_unique<FileJournal>(borrowed, std::move(record), true);
}

std::unique_ptr<RollbackJournal> RollbackJournal::reopen(RollbackRecord& record, const Turn& restore) {
  auto journal = std::make_unique<FileJournal>(record, nullptr, !restore.discards);
  journal->mark(restore);
  return journal;
}

}  // namespace cordon
