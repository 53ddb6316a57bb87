#include "rollback/watch.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/file.h"
#include "base/path.h"
#include "rollback/layout.h"
#include "rollback/syncer.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::ordered_json;

constexpr auto kLookInterval = 3ms;
constexpr std::chrono::milliseconds kHeartbeat(kHeartbeatMilliseconds);
constexpr auto kLongestWaitForCalls = 2s;
constexpr std::int64_t kHeldAfter = 100'000'000;
constexpr std::int64_t kClockTick = 10'000'000;  // by which a file's times can lag
constexpr std::size_t kBatch = 64;
constexpr std::size_t kNotesPerLine = 1000;
constexpr std::size_t kMostWatchedWithHandles = 256;

// The kernel grants a read lease only on a file that nobody has open or mapped for writing. If someone opens it in
// that instant, the signal goes to `deaf_thread`. A file that cannot have a lease counts as open.
bool may_have_writer(int handle, pid_t deaf_thread) {
  const Fd file = open_path(own_fd_path(handle), O_RDONLY | O_NONBLOCK);
  const f_owner_ex owner{.type = F_OWNER_TID, .pid = deaf_thread};
  if (!file || ::fcntl(file.get(), F_SETOWN_EX, &owner) != 0 || ::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0)
    return true;
  // Closing would not do while a forked child has the descriptor.
  ::fcntl(file.get(), F_SETLEASE, F_UNLCK);
  return false;
}

}  // namespace

ChangeWatch::ChangeWatch(const std::string& record_directory, Authorship& authorship, LineWriter write)
    : directory_(open_path(record_directory, O_RDONLY | O_DIRECTORY)),
      authorship_(authorship),
      write_(std::move(write)),
      worker_(start_deaf_thread([this] { work(); })) {}

ChangeWatch::~ChangeWatch() {
  stop();
}

void ChangeWatch::stop() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (worker_.joinable()) worker_.join();
}

void ChangeWatch::begin_call() {
  Lock lock(mutex_);
  if (calls_.contains(std::this_thread::get_id())) return;
  changed_.wait(lock, [this] { return !paused_; });
  calls_[std::this_thread::get_id()];
}

void ChangeWatch::end_call() {
  const Lock lock(mutex_);
  const auto call = calls_.find(std::this_thread::get_id());
  if (call == calls_.end()) return;
  for (const std::string& key : call->second) {
    if (const auto watched = fresh_.find(key); watched != fresh_.end()) --watched->second.calls;
  }
  calls_.erase(call);
  if (paused_) changed_.notify_all();
}

ChangeWatch::Watched& ChangeWatch::enter(const std::string& key) {
  if (auto held = held_.extract(key)) {
    held.mapped().since = 0;
    fresh_.insert(std::move(held));
  }
  if (fresh_.empty() || !said_busy_) wake_.notify_one();
  Watched& watched = fresh_[key];
  if (watched.since == 0) watched.since = FileTime::now().total() - kClockTick;
  ++watched.calls;
  calls_[std::this_thread::get_id()].push_back(key);
  if (!said_busy_) {
    ::futimens(directory_.get(), nullptr);
    write_notes();
  }
  return watched;
}

// An open that does not block would fail on the lease of an inspection, so the call waits for that.
bool ChangeWatch::add(const std::string& path) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !inspected_.contains(path); });
  const bool is_new = !fresh_.contains(path) && !held_.contains(path);
  enter(path);
  return is_new;
}

void ChangeWatch::add_hard_linked(const std::string& inode, const Entry& entry) {
  auto handle = std::make_shared<Fd>(entry.handle());
  Lock lock(mutex_);
  changed_.wait(lock, [this] { return inspected_.empty(); });
  if (hard_linked_.insert(inode).second) count_hold(inode, 1);
  if (fresh_.size() + held_.size() < kMostWatchedWithHandles) enter(inode).handle = std::move(handle);
}

bool ChangeWatch::has(const std::string& path) const {
  const Lock lock(mutex_);
  return fresh_.contains(path) || held_.contains(path);
}

void ChangeWatch::add_note(const std::string& path, const FileState& state) {
  const std::vector<Fingerprint> prints = fingerprints_of(path, state);
  const Lock lock(mutex_);
  take_prints(prints);
}

void ChangeWatch::take_prints(const std::vector<Fingerprint>& prints) {
  for (const Fingerprint print : prints) {
    if (authorship_.add(print)) unwritten_prints_.push_back(print);
  }
}

void ChangeWatch::begin_move() {
  Lock lock(mutex_);
  moving_ = true;
  changed_.wait(lock, [this] { return inspected_.empty(); });
}

void ChangeWatch::end_move(const DirectoryMove* move) {
  const Lock lock(mutex_);
  moving_ = false;
  changed_.notify_all();
  if (move == nullptr) return;
  std::vector<std::pair<Table*, Table::node_type>> moved;
  for (Table* table : {&fresh_, &held_}) {
    for (const std::string& side : {move->from, move->exchange ? move->to : ""}) {
      auto next = side.empty() ? table->end() : table->lower_bound(side + "/");
      while (next != table->end() && is_within(next->first, side)) moved.emplace_back(table, table->extract(next++));
    }
  }
  for (auto& [table, node] : moved) {
    node.key() = path_after_rename(node.key(), move->from, move->to, move->exchange);
    node.mapped().calls = 0;
    const std::string inode = node.mapped().held_inode;
    if (node.key().empty()) {
      count_hold(inode, -1);
      continue;
    }
    for (Table* other : {&fresh_, &held_}) {
      if (const auto replaced = other->extract(node.key())) count_hold(replaced.mapped().held_inode, -1);
    }
    table->insert(std::move(node));
  }
}

void ChangeWatch::count_hold(const std::string& inode, int change) {
  if (inode.empty()) return;
  const int count = holds_[inode] += change;
  if (count == 0) {
    holds_.erase(inode);
    authorship_.release(inode);
    unwritten_holds_[inode] = false;
  } else if (authorship_.hold(inode)) {
    unwritten_holds_[inode] = true;
  }
}

ChangeWatch::Finding ChangeWatch::inspect(const std::string& key, const Fd* handle, Look look) const {
  try {
    Fd opened(handle != nullptr ? -1 : open_without_links(AT_FDCWD, key.c_str(), O_PATH | O_NOFOLLOW));
    if (handle == nullptr && !opened) {
      if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return {};
      // To unlock a directory on the way would upset a change that is under way.
      if (look == Look::in_passing) return {.is_open = true};
      const auto entry = Entry::find(key);
      if (!entry || !entry->state().exists()) return {};
      opened = entry->handle();
    }
    const int file = handle != nullptr ? handle->get() : opened.get();
    Finding finding{.state = state_of(file)};
    if (finding.state.is_file() && look != Look::at_the_end) {
      finding.is_open = finding.state.links > 0 && may_have_writer(file, worker_id_.get());
      finding.state = state_of(file);
    }
    if (handle == nullptr && !finding.is_open) finding.prints = fingerprints_of(key, finding.state);
    return finding;
  } catch (const SystemFailure&) {
    return {.is_open = look != Look::at_the_end};
  }
}

void ChangeWatch::take(Table& table, Table::iterator watched, const Finding& finding, Look look) {
  const FileState& state = finding.state;
  if (state.is_hard_linked() && hard_linked_.insert(state.inode).second) count_hold(state.inode, 1);
  if (!finding.is_open) {
    take_prints(finding.prints);
    count_hold(watched->second.held_inode, -1);
    table.erase(watched);
    return;
  }
  if (look == Look::in_passing && FileTime::now().total() < watched->second.since + kHeldAfter) return;
  if (state.exists()) {
    count_hold(state.inode, 1);
    count_hold(std::exchange(watched->second.held_inode, state.inode), -1);
  }
  if (&table != &held_) held_.insert(table.extract(watched));
}

bool ChangeWatch::sweep_some(Lock& lock, Table& table, std::string& cursor, Look look) {
  std::vector<std::pair<std::string, std::shared_ptr<Fd>>> batch;
  auto next = table.upper_bound(cursor);
  for (; next != table.end() && batch.size() < kBatch; ++next) {
    // A call under way may be opening it by another name.
    const bool is_busy = next->second.calls > 0 || (next->second.handle && !calls_.empty());
    if (is_busy && look != Look::at_the_end) continue;
    batch.emplace_back(next->first, next->second.handle);
    inspected_.insert(next->first);
  }
  const bool has_more = next != table.end();
  cursor = has_more ? batch.back().first : "";
  lock.unlock();
  std::vector<Finding> findings;
  findings.reserve(batch.size());
  for (const auto& [key, handle] : batch) findings.push_back(inspect(key, handle.get(), look));
  lock.lock();
  for (std::size_t i = 0; i < batch.size(); ++i) take(table, table.find(batch[i].first), findings[i], look);
  inspected_.clear();
  changed_.notify_all();
  return has_more;
}

void ChangeWatch::sweep(Lock& lock, Table& table, Look look) {
  std::string cursor;
  while ((look != Look::in_passing || (!moving_ && !paused_)) && sweep_some(lock, table, cursor, look)) {
    if (unwritten_prints_.size() >= kNotesPerLine) write_notes();
  }
}

// `busy_since` tells a reader which changes may still lack their notes.
void ChangeWatch::write_notes() {
  std::int64_t since = fresh_.empty() ? 0 : INT64_MAX;
  for (const auto& watched : fresh_) since = std::min(since, watched.second.since);
  if (unwritten_prints_.empty() && unwritten_holds_.empty() && said_busy_ == (since != 0)) return;
  Json line{{"type", "left"}, {"time", format_time()}, {"busy_since", since}};
  for (const Fingerprint print : unwritten_prints_) line["fingerprints"].push_back(fmt::format("{:016x}", print));
  for (const auto& [inode, is_held] : unwritten_holds_) line[is_held ? "held" : "released"].push_back(inode);
  write_(line);
  said_busy_ = since != 0;
  unwritten_prints_.clear();
  unwritten_holds_.clear();
}

void ChangeWatch::work() {
  worker_starts_.set_value(::gettid());
  Lock lock(mutex_);
  std::string held_cursor;
  Clock::time_point last_beat;
  while (!stopping_) {
    if (fresh_.empty() && held_.empty() && !said_busy_) {
      wake_.wait(lock);
      last_beat = Clock::now();
    }
    // A change that ends the wait has yet to be made.
    if (fresh_.empty() && !stopping_) wake_.wait_until(lock, last_beat + kHeartbeat);
    if (!fresh_.empty()) wake_.wait_for(lock, kLookInterval, [this] { return stopping_; });
    const bool beats = Clock::now() >= last_beat + kHeartbeat;
    if (beats) last_beat = Clock::now();
    if (stopping_ || paused_) continue;
    try {
      if (beats) ::futimens(directory_.get(), nullptr);
      sweep(lock, fresh_, Look::in_passing);
      if (beats && !moving_ && !paused_) sweep_some(lock, held_, held_cursor, Look::in_passing);
      if (beats && !paused_) write_notes();
    } catch (const SystemFailure&) {
      continue;  // the notes are kept for the next try
    }
  }
}

void ChangeWatch::pause() {
  Lock lock(mutex_);
  paused_ = true;
  changed_.wait_for(lock, kLongestWaitForCalls, [this] { return calls_.empty(); });
  changed_.wait(lock, [this] { return !moving_ && inspected_.empty(); });
  sweep(lock, held_, Look::at_a_pause);
  sweep(lock, fresh_, Look::at_a_pause);
  write_notes();
}

void ChangeWatch::resume() {
  const Lock lock(mutex_);
  paused_ = false;
  changed_.notify_all();
}

bool ChangeWatch::has_calls() const {
  const Lock lock(mutex_);
  return !calls_.empty();
}

std::vector<ChangeWatch::OpenFile> ChangeWatch::open_files() const {
  const Lock lock(mutex_);
  std::vector<OpenFile> files;
  for (const Table* table : {&fresh_, &held_}) {
    for (const auto& [key, watched] : *table) files.push_back({watched.handle ? "" : key, watched.handle});
  }
  return files;
}

void ChangeWatch::finish() {
  stop();
  Lock lock(mutex_);
  sweep(lock, held_, Look::at_the_end);
  sweep(lock, fresh_, Look::at_the_end);
  write_notes();
}

}  // namespace cordon
