#include "tiers/container_runtime.h"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "base/error.h"

namespace cordon {
namespace {

struct RuntimeKind {
  const char* name;
  const char* info_format;
  const char* rootless_mark;
};

constexpr std::array kRuntimes{
    RuntimeKind{"podman",
                "{{.Host.Security.Rootless}} {{len .Host.IDMappings.UIDMap}} limits:{{range .Host.CgroupControllers}} "
                "{{.}}{{end}}",
                "true"},
    RuntimeKind{"docker", "{{.SecurityOptions}} limits:{{if .MemoryLimit}} memory{{end}}{{if .CPUCfsQuota}} cpu{{end}}",
                "rootless"}};
constexpr std::array kPodmanInits{"/usr/libexec/podman/catatonit", "/usr/lib/podman/catatonit"};
constexpr std::chrono::seconds kProbeTimeout{30};
constexpr unsigned kGraceSeconds = 5;

std::string last_line(const std::string& text) {
  const Strings lines = split(text, '\n');
  return lines.empty() ? "no message" : lines.back();
}

RuntimeProbe ask(const RuntimeKind& kind, ContainerRuntime runtime) {
  SubprocessResult info;
  try {
    info = run_subprocess({.argv = {runtime.path, "info", "--format", kind.info_format},
                           .environment = runtime.environment,
                           .timeout = kProbeTimeout});
  } catch (const Error& error) {
    info = {.status = 1, .err = error.what()};
  }
  if (info.status != 0) {
    return {.reason = "runtime-not-usable",
            .detail = runtime.name + " info failed: " + last_line(info.err),
            .remedy = "get `" + runtime.name + " info` to work for this user, or use --tier sandbox"};
  }
  runtime.rootless = contains(info.out, kind.rootless_mark);
  runtime.can_keep_id = runtime.rootless && runtime.name == "podman" && !info.out.starts_with("true 1 ");
  if (const std::size_t list = info.out.rfind("limits:"); list != std::string::npos) {
    const Strings controllers = split(trim(std::string_view(info.out).substr(list)), ' ');
    runtime.ignores_memory = std::ranges::count(controllers, "memory") == 0;
    runtime.ignores_cpus = std::ranges::count(controllers, "cpu") == 0;
  }
  runtime.has_init = runtime.name == "docker" || std::ranges::any_of(kPodmanInits, is_executable_file);
  return {.runtime = std::move(runtime)};
}

class BlockedSignals {
 public:
  BlockedSignals() {
    sigemptyset(&blocked);
    for (const int signal : {SIGCHLD, SIGALRM, SIGINT, SIGQUIT, SIGTERM, SIGHUP}) sigaddset(&blocked, signal);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before);
    std::signal(SIGCHLD, SIG_DFL);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() {
    for (const timespec now{}; ::sigtimedwait(&blocked, nullptr, &now) > 0;) {
    }
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  sigset_t blocked{};
  sigset_t before{};
};

// In /, so that the client takes no file of the project for its own configuration.
pid_t spawn_client(const Strings& argv, const Environment& environment, const sigset_t& mask) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, "/");
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const Strings entries = environment_entries(environment);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, argv[0].c_str(), &actions, &attributes, pointer_array(argv).data(),
                                  pointer_array(entries).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) throw_errno("isolation-container-unavailable", "start " + argv[0]);
  return pid;
}

}  // namespace

RuntimeProbe probe_runtime(const HostEnv& host, const std::optional<std::string>& wanted, const Writable& writable) {
  const std::string search_path = host.get("PATH");
  Environment environment = host.variables;
  environment["PATH"] = trusted_search_path(search_path, writable);
  std::optional<RuntimeProbe> first_failure;
  for (const RuntimeKind& kind : kRuntimes) {
    if (wanted && *wanted != kind.name) continue;
    if (const auto path = find_trusted_program(kind.name, search_path, writable)) {
      RuntimeProbe probe = ask(kind, {kind.name, *path, environment});
      if (probe.runtime) return probe;
      if (!first_failure) first_failure = std::move(probe);
    } else if (const auto planted = find_trusted_program(kind.name, search_path, [](auto&) { return false; });
               planted && !first_failure) {
      first_failure = {.reason = "runtime-not-trusted",
                       .detail = *planted + " lies where a sandbox can write",
                       .remedy = "install it outside the project and the temp directories"};
    }
  }
  return first_failure.value_or(
      RuntimeProbe{.reason = "runtime-not-installed",
                   .detail = "no " + wanted.value_or("podman or docker") + " is on PATH",
                   .remedy = "install " + wanted.value_or("one") + ", or use --tier sandbox"});
}

int run_container(const Strings& argv, const Environment& environment, const std::string& name) {
  const BlockedSignals signals;
  const pid_t client = spawn_client(argv, environment, signals.before);
  // By the runtime and not through its client, which for rootless podman would just exit. False if it is not running.
  const auto send = [&](int signal) {
    return run_subprocess(
               {.argv = {argv[0], "kill", "--signal", std::to_string(signal), name}, .environment = environment})
               .status == 0;
  };
  int ending_signal = 0;
  bool cut_short = false;
  int status = 0;
  while (::waitpid(client, &status, WNOHANG) == 0) {
    siginfo_t info{};
    // Another thread may take the SIGCHLD, so the wait is bounded.
    const timespec patience{.tv_sec = 0, .tv_nsec = 200'000'000};
    const int signal = ::sigtimedwait(&signals.blocked, &info, &patience);
    if (signal < 0 || signal == SIGCHLD) continue;
    if (signal == SIGALRM) {
      if (!send(SIGKILL)) ::kill(client, SIGKILL);
      continue;
    }
    // The terminal's signals reach the client by themselves.
    if (info.si_code != SI_KERNEL && !send(signal)) cut_short = ::kill(client, signal) == 0;
    // As process 1, the command ignores a signal for which it has no handler.
    if ((signal == SIGTERM || signal == SIGHUP) && std::exchange(ending_signal, signal) == 0) ::alarm(kGraceSeconds);
  }
  ::alarm(0);
  // A client on a terminal may also have been detached, and no container may outlive its record.
  const bool may_live = WIFSIGNALED(status) || ending_signal != 0 || ::isatty(STDIN_FILENO) != 0;
  if (may_live && send(SIGKILL)) cut_short = true;
  return cut_short && ending_signal != 0 && status == 0 ? 128 + ending_signal : exit_status_of(status);
}

}  // namespace cordon
