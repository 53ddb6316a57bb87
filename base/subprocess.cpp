#include "base/subprocess.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "base/channel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

bool is_trusted(const std::string& path, const Writable& writable) {
  if (!path.starts_with('/')) return false;
  const CanonicalPath traced = trace_path(path);
  return !traced.loops && !writable(traced.path) && std::ranges::none_of(traced.links, writable);
}

// False if a limit was passed first.
bool collect_output(const Subprocess& request, int out, int err, SubprocessResult& result) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + request.timeout;
  std::array<pollfd, 3> streams{{{out, POLLIN, 0}, {err, POLLIN, 0}, {request.lifeline, POLLRDHUP, 0}}};
  while (streams[0].fd >= 0 || streams[1].fd >= 0) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_clock::now()).count();
    if (left <= 0 || result.out.size() + result.err.size() > request.output_limit) return false;
    if (::poll(streams.data(), streams.size(), static_cast<int>(left)) <= 0) continue;
    if (streams[2].revents != 0) return false;
    for (pollfd& stream : streams) {
      if (stream.revents == 0) continue;
      std::array<char, 4096> buffer;
      const ssize_t got = ::read(stream.fd, buffer.data(), buffer.size());
      if (got > 0) (stream.fd == out ? result.out : result.err).append(buffer.data(), static_cast<std::size_t>(got));
      if (got <= 0) stream.fd = -1;
      ::explicit_bzero(buffer.data(), buffer.size());  // helpers print secrets
    }
  }
  return true;
}

}  // namespace

bool is_executable_file(const std::string& path) {
  const auto status = status_of(path);
  return status && S_ISREG(status->st_mode) && ::access(path.c_str(), X_OK) == 0;
}

std::optional<std::string> find_trusted_program(const std::string& name, const std::string& search_path,
                                                const Writable& writable) {
  for (const std::string& directory : split(search_path, ':')) {
    std::string candidate = join_path(directory, name);
    if (is_executable_file(candidate) && is_trusted(candidate, writable)) return candidate;
  }
  return std::nullopt;
}

std::string trusted_search_path(const std::string& search_path, const Writable& writable) {
  Strings directories = split(search_path, ':');
  std::erase_if(directories, [&](const std::string& directory) { return !is_trusted(directory, writable); });
  return directories.empty() ? "/usr/bin:/bin" : join(directories, ":");
}

int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

pid_t spawn_subprocess(const Subprocess& request, int out, int err) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (request.input >= 0) {
    posix_spawn_file_actions_adddup2(&actions, request.input, 0);
  } else {
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_adddup2(&actions, out, 1);
  posix_spawn_file_actions_adddup2(&actions, err, 2);
  posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  posix_spawn_file_actions_addchdir_np(&actions, request.cwd.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  constexpr short kFlags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  posix_spawnattr_setflags(&attributes, request.own_session ? short{kFlags | POSIX_SPAWN_SETSID} : kFlags);
  const Strings entries = environment_entries(request.environment);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, request.argv[0].c_str(), &actions, &attributes,
                                  pointer_array(request.argv).data(), pointer_array(entries).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) throw_errno("helper-failed", "start " + request.argv[0]);
  return pid;
}

SubprocessResult run_subprocess(const Subprocess& request) {
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  const pid_t pid = spawn_subprocess(request, out.write.get(), err.write.get());
  out.write.reset();
  err.write.reset();
  SubprocessResult result;
  const bool within_limits = collect_output(request, out.read.get(), err.read.get(), result);
  if (!within_limits) ::kill(request.own_session ? -pid : pid, SIGKILL);
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) throw_errno("helper-failed", "wait for " + request.argv[0]);
  }
  if (!within_limits) {
    throw Error("helper-failed", request.argv[0] + " ran too long or printed too much", "run it by hand to see why");
  }
  result.status = exit_status_of(status);
  return result;
}

std::vector<char*> pointer_array(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace cordon
