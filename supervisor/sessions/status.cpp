#include "supervisor/sessions/status.h"

#include <array>
#include <csignal>
#include <thread>

#include "base/file.h"

namespace cordon {
namespace {

constexpr std::chrono::milliseconds kPollTime{20};
constexpr std::chrono::seconds kCleanUpTime{30};

bool is_suspended(pid_t pid) {
  const std::string stat = try_read_file("/proc/" + std::to_string(pid) + "/stat", 4096).value_or("");
  return stat.substr(stat.rfind(')') + 1).starts_with(" T");
}

// The pid is looked up afresh for each signal, from a lock that only the supervisor holds.
bool signal_and_wait(const SessionStore& store, const std::string& id, int value, std::chrono::seconds patience) {
  const pid_t pid = store.read(id).value_or(SessionInfo{}).pid;
  if (pid > 0 && ::sigqueue(pid, SIGTERM, {.sival_int = value}) != 0 && errno != ESRCH)
    throw_errno("stop-failed", "signal the run");
  if (pid > 0) ::kill(pid, SIGCONT);
  const Moment deadline = SteadyClock::now() + patience;
  while (is_running(store, id) && SteadyClock::now() < deadline) std::this_thread::sleep_for(kPollTime);
  return !is_running(store, id);
}

}  // namespace

const char* run_state_name(RunState state) {
  return std::array{"running", "waiting", "suspended", "exited", "killed"}.at(static_cast<std::size_t>(state));
}

RunStatus run_status(const SessionStore& store, const SessionInfo& info) {
  if (!info.running) return {info, info.exit_status ? RunState::exited : RunState::killed};
  if (is_suspended(info.pid)) return {info, RunState::suspended};
  try {
    LiveStatus live = query_status(store, info.id);
    return {info, live.pending.empty() ? RunState::running : RunState::waiting, std::move(live)};
  } catch (const Error&) {
    return {info, RunState::running};
  }
}

bool is_running(const SessionStore& store, const std::string& id) {
  return store.read(id).value_or(SessionInfo{}).running;
}

bool stop_run(const SessionStore& store, const SessionInfo& info, std::optional<std::chrono::seconds> grace) {
  if (info.running && info.pid <= 0)
    throw Error("stop-failed", "the run is in another pid namespace", "stop it from there", 1);
  const bool gently = !info.running || (grace && signal_and_wait(store, info.id, 0, *grace));
  if (!gently && !signal_and_wait(store, info.id, kStopAtOnce, kCleanUpTime))
    throw Error("stop-failed", "the run's supervisor has not ended",
                "`kill -9 " + std::to_string(info.pid) + "` ends it, and the sandbox with it", 1);
  return gently;
}

}  // namespace cordon
