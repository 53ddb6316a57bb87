#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "rollback/record.h"

namespace cordon {

// Follows each path from just before a change until nobody has it open for writing, and then notes how it was left.
// No hook sees a write or a close, so this is what tells a later edit from the run's own, and which files can still
// change after a mark. Thread-safe.
class ChangeWatch {
 public:
  // A file that may still be written. One that is known by `handle` may have lost the name that it was opened by.
  struct OpenFile {
    std::string path;
    std::shared_ptr<Fd> handle;
  };
  using LineWriter = std::function<void(const nlohmann::ordered_json& line)>;

  // `write` may throw SystemFailure, and must not call back.
  ChangeWatch(const std::string& record_directory, Authorship& authorship, LineWriter write);
  ChangeWatch(const ChangeWatch&) = delete;
  ChangeWatch& operator=(const ChangeWatch&) = delete;
  ~ChangeWatch();

  // A call lasts from a thread's first begin_call() to its end_call(). None begins while the watch is paused.
  void begin_call();
  void end_call();
  // Within a call. False if it was watched already. These throw SystemFailure.
  bool add(const std::string& path);
  void add_hard_linked(const std::string& inode, const Entry& entry);

  bool has(const std::string& path) const;
  // Counts a file as the run's, as it is now.
  void add_note(const std::string& path, const FileState& state);

  // Nothing is looked at between these two. `move` is null if nothing has moved.
  void begin_move();
  void end_move(const DirectoryMove* move);

  // Waits for the calls under way, and notes all that can be noted. Throws SystemFailure; resume() must follow anyway.
  void pause();
  void resume();
  bool has_calls() const;
  std::vector<OpenFile> open_files() const;
  // No writer is left. Throws SystemFailure.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Watched {
    std::int64_t since = 0;
    int calls = 0;
    std::string held_inode;
    std::shared_ptr<Fd> handle;
  };
  // By path, or for one with a handle by inode.
  using Table = std::map<std::string, Watched>;

  enum class Look : std::uint8_t { in_passing, at_a_pause, at_the_end };
  struct Finding {
    bool is_open = false;
    FileState state;
    std::vector<Fingerprint> prints;
  };

  Watched& enter(const std::string& key);
  void work();
  void stop();
  Finding inspect(const std::string& key, const Fd* handle, Look look) const;
  // Looks at some of those after `cursor`, and moves it on. False at the end of the table.
  bool sweep_some(Lock& lock, Table& table, std::string& cursor, Look look);
  void sweep(Lock& lock, Table& table, Look look);
  void take(Table& table, Table::iterator watched, const Finding& finding, Look look);
  void take_prints(const std::vector<Fingerprint>& prints);
  void count_hold(const std::string& inode, int change);
  void write_notes();

  Fd directory_;
  Authorship& authorship_;
  LineWriter write_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;     // the worker
  std::condition_variable changed_;  // everyone else
  Table fresh_;
  Table held_;  // found open for a while
  std::map<std::thread::id, Strings> calls_;
  std::set<std::string> inspected_;  // just now, outside the lock
  std::map<std::string, int> holds_;
  std::set<std::string> hard_linked_;
  std::vector<Fingerprint> unwritten_prints_;
  std::map<std::string, bool> unwritten_holds_;
  bool said_busy_ = false;
  bool moving_ = false;
  bool paused_ = false;
  bool stopping_ = false;
  std::promise<pid_t> worker_starts_;
  std::shared_future<pid_t> worker_id_ = worker_starts_.get_future();
  std::thread worker_;
};

}  // namespace cordon
