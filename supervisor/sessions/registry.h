#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/text.h"

namespace cordon {

struct SessionInfo {
  std::string id;
  std::string name;
  Strings argv;  // redacted
  std::string workspace;
  std::string profile;
  std::string mode;
  bool detached = false;
  std::string cgroup;

  bool running = false;
  pid_t pid = 0;  // the supervisor's; 0 if it has ended, or is in another pid namespace
  std::string ended;
  std::optional<int> exit_status;  // unset if it runs, or its supervisor was killed
  Strings limits_reached;
};

// Every live run has an entry in `sessions/`, locked by its supervisor. That of a detached run moves to `detached/`,
// beside its log, when it ends.
class SessionStore {
 public:
  explicit SessionStore(const std::string& state_dir)
      : live_(state_dir + "/sessions"), kept_(state_dir + "/detached") {}

  const std::string& live_dir() const { return live_; }
  const std::string& kept_dir() const { return kept_; }
  std::string live_entry(const std::string& id) const { return live_ + "/" + id + ".ndjson"; }
  std::string kept_entry(const std::string& id) const { return kept_ + "/" + id + ".ndjson"; }
  static std::string socket_name(const std::string& id) { return id + ".sock"; }
  std::string log(const std::string& id) const { return kept_ + "/" + id + ".log"; }
  std::string older_log(const std::string& id) const { return log(id) + ".1"; }

  // A process must not call these while it holds a SessionEntry: closing any descriptor of it drops the lock.
  void sweep() const;
  std::vector<SessionInfo> list() const;  // oldest first
  std::optional<SessionInfo> read(const std::string& id) const;
  // By name, id, or the start or end of an id. Throws Error.
  SessionInfo find(const std::string& wanted) const;

  void remove_ended(const std::string& id) const;

 private:
  std::string live_;
  std::string kept_;
};

bool is_session_name(std::string_view name);

// This process's own entry.
class SessionEntry {
 public:
  // Throws Error, also if a live run has the same name.
  SessionEntry(const SessionStore& store, const SessionInfo& info);
  SessionEntry(const SessionEntry&) = delete;
  SessionEntry& operator=(const SessionEntry&) = delete;
  ~SessionEntry();

  // Leaves the entry and the log for `ps --all` and `logs`.
  void keep(int exit_status, const Strings& limits_reached);

 private:
  const SessionStore& store_;
  std::string id_;
  bool detached_;
  Fd file_;
};

// What a detached run prints. The newest kSegmentBytes are always kept, and at most twice that.
class OutputLog {
 public:
  static constexpr std::size_t kSegmentBytes = std::size_t{8} << 20;

  OutputLog(const SessionStore& store, const std::string& id);  // throws Error
  // A full disk loses output, but does not end the run.
  void append(std::string_view bytes);

 private:
  std::string path_;
  std::string older_path_;
  Fd file_;
  std::size_t size_ = 0;
};

}  // namespace cordon
