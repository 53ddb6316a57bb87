#include "supervisor/sessions/registry.h"

#include <sys/file.h>

#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/event.h"
#include "audit/store.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

using FileLock = struct flock;

constexpr std::string_view kEntrySuffix = ".ndjson";
constexpr std::size_t kLargestEntry = std::size_t{1} << 20;
constexpr std::size_t kMostArguments = 64;
constexpr std::size_t kLongestArgument = 1024;
constexpr std::size_t kLongestName = 64;

std::string line_of(const Event& event) {
  std::string line = R"({"version":1,)";
  event.append_members(line);
  return line + "}\n";
}

Strings shortened(const Strings& argv) {
  Strings result;
  for (const std::string& argument : argv) {
    if (result.size() == kMostArguments) break;
    result.push_back(argument.substr(0, kLongestArgument));
    if (argument.size() > kLongestArgument) result.back() += "...";
  }
  if (result.size() < argv.size()) result.emplace_back("...");
  return result;
}

// A classic record lock, because the kernel names its holder, and no child inherits it.
std::optional<pid_t> lock_holder(int fd) {
  FileLock lock{.l_type = F_RDLCK};
  return ::fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? std::optional(lock.l_pid) : std::nullopt;
}

Strings ids_in(const std::string& directory) {
  Strings ids;
  for (const std::string& name : list_directory(directory)) {
    if (name.ends_with(kEntrySuffix)) ids.push_back(name.substr(0, name.size() - kEntrySuffix.size()));
  }
  return ids;
}

std::optional<SessionInfo> read_entry(int fd, const std::string& id) {
  const std::optional<pid_t> holder = lock_holder(fd);
  const Strings lines = split(read_all(fd, kLargestEntry).value_or(""), '\n');
  const auto start = parse_object(lines.empty() ? "" : lines[0]);
  if (number_member(start, "version") != 1) return std::nullopt;
  SessionInfo info{.id = id,
                   .name = text_member(start, "name"),
                   .argv = list_member(start, "argv"),
                   .workspace = text_member(start, "workspace"),
                   .profile = text_member(start, "profile"),
                   .mode = text_member(start, "mode"),
                   .detached = flag_member(start, "detached"),
                   .cgroup = text_member(start, "cgroup")};
  if (const auto end = parse_object(lines.size() > 1 ? lines[1] : ""); end.is_object()) {
    info.ended = text_member(end, "time");
    info.exit_status = static_cast<int>(number_member(end, "exit_status"));
    info.limits_reached = list_member(end, "limits_reached");
  } else if (holder) {
    info.running = true;
    info.pid = *holder;
  }
  return info;
}

}  // namespace

void SessionStore::sweep() const {
  for (const std::string& id : ids_in(live_)) {
    const Fd file = open_path(live_entry(id), O_RDONLY | O_NONBLOCK);
    if (!file || lock_holder(file.get())) continue;
    // An entry is written only once it is locked, so an empty one may be about to start.
    const std::optional<SessionInfo> info = read_entry(file.get(), id);
    if (!info || info->running || lock_holder(file.get())) continue;
    // While its keeper is still ending the processes, a later sweep must try again.
    if (base_name(info->cgroup) == "cordon-" + id && ::rmdir(info->cgroup.c_str()) != 0 && errno == EBUSY) continue;
    ::unlink(join_path(live_, socket_name(id)).c_str());
    if (!info->detached || ::rename(live_entry(id).c_str(), kept_entry(id).c_str()) != 0)
      ::unlink(live_entry(id).c_str());
  }
}

std::optional<SessionInfo> SessionStore::read(const std::string& id) const {
  Fd file = open_path(live_entry(id), O_RDONLY | O_NONBLOCK);
  if (!file) file = open_path(kept_entry(id), O_RDONLY | O_NONBLOCK);
  return file ? read_entry(file.get(), id) : std::nullopt;
}

std::vector<SessionInfo> SessionStore::list() const {
  sweep();
  std::set<std::string> ids;
  for (const std::string* directory : {&live_, &kept_})
    std::ranges::move(ids_in(*directory), std::inserter(ids, ids.end()));
  std::vector<SessionInfo> sessions;
  for (const std::string& id : ids) {
    if (auto info = read(id)) sessions.push_back(std::move(*info));
  }
  return sessions;
}

SessionInfo SessionStore::find(const std::string& wanted) const {
  const std::vector<SessionInfo> sessions = list();
  Strings ids;
  const SessionInfo* named = nullptr;
  for (const SessionInfo& session : sessions) {
    ids.push_back(session.id);
    if (!wanted.empty() && session.name == wanted && (named == nullptr || !named->running)) named = &session;
  }
  if (named != nullptr) return *named;
  return *std::ranges::find(sessions, choose_run(ids, wanted, "cordon ps --all"), &SessionInfo::id);
}

void SessionStore::remove_ended(const std::string& id) const {
  for (const std::string& path : {older_log(id), log(id), kept_entry(id)}) ::unlink(path.c_str());
}

bool is_session_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto fits = [&](char c) { return is_plain(static_cast<unsigned char>(c)) || contains("-_.", {&c, 1}); };
  return !name.empty() && name.size() <= kLongestName && is_plain(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(name, fits);
}

SessionEntry::SessionEntry(const SessionStore& store, const SessionInfo& info)
    : store_(store), id_(info.id), detached_(info.detached) {
  Fd naming_lock;
  if (info.name.empty()) {
    store.sweep();
  } else {
    make_directories(store.live_dir());
    naming_lock = open_path(store.live_dir(), O_RDONLY | O_DIRECTORY);
    ::flock(naming_lock.get(), LOCK_EX);
    for (const SessionInfo& other : store.list()) {
      if (other.running && other.name == info.name)
        throw Error("name-in-use", "a run called " + info.name + " is going on",
                    "choose another name, or `cordon stop " + info.name + "`");
    }
  }
  const std::string path = store.live_entry(id_);
  file_ = open_path(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!file_ && errno == ENOENT) {
    make_directories(store.live_dir());
    file_ = open_path(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
  }
  Event start("start");
  start.text("name", info.name).argv("argv", shortened(info.argv)).text("workspace", info.workspace);
  start.text("profile", info.profile)
      .text("mode", info.mode)
      .flag("detached", info.detached)
      .text("cgroup", info.cgroup);
  FileLock lock{.l_type = F_WRLCK};
  if (file_ && ::fcntl(file_.get(), F_SETLK, &lock) == 0 && write_all(file_.get(), line_of(start))) return;
  const int error = errno;
  if (file_) ::unlink(path.c_str());
  errno = error;
  throw_errno("state-unwritable", "write " + path, "check the state directory, or set XDG_STATE_HOME");
}

SessionEntry::~SessionEntry() {
  if (!file_) return;
  ::unlink(store_.live_entry(id_).c_str());
  if (detached_) store_.remove_ended(id_);
}

void SessionEntry::keep(int exit_status, const Strings& limits_reached) {
  Event end("end");
  end.text("time", format_time()).number("exit_status", exit_status).list("limits_reached", limits_reached);
  write_all(file_.get(), line_of(end));
  ::rename(store_.live_entry(id_).c_str(), store_.kept_entry(id_).c_str());
  file_.reset();
}

OutputLog::OutputLog(const SessionStore& store, const std::string& id)
    : path_(store.log(id)), older_path_(store.older_log(id)) {
  make_directories(store.kept_dir());
  file_ = open_path(path_, O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (!file_) throw_errno("state-unwritable", "write " + path_, "check the state directory, or set XDG_STATE_HOME");
}

void OutputLog::append(std::string_view bytes) {
  if (size_ >= kSegmentBytes) {
    ::rename(path_.c_str(), older_path_.c_str());
    file_ = open_path(path_, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
    size_ = 0;
  }
  write_all(file_.get(), bytes);
  size_ += bytes.size();
}

}  // namespace cordon
