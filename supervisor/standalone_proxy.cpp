#include "supervisor/standalone_proxy.h"

#include <csignal>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "audit/export/outbox.h"
#include "audit/write/recorder.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/network_report.h"
#include "policy/build/rights.h"
#include "proxy/proxy.h"
#include "supervisor/export/sender.h"
#include "supervisor/limits.h"

namespace cordon {
namespace {

constexpr int kRecordFailed = SIGUSR1;
constexpr std::size_t kLargestEnvFile = std::size_t{1} << 20;

// Where the CA's certificate goes: the directory that was named, or a temporary one that goes with this.
class PublicDirectory {
 public:
  PublicDirectory(const std::optional<std::string>& named, const HostEnv& host) : temporary_(!named) {
    const std::string base = host.get("TMPDIR").starts_with('/') ? host.get("TMPDIR") : "/tmp";
    path_ = named ? canonical_path(join_path(host.cwd, *named)) : join_path(base, "cordon-proxy-XXXXXX");
    if (named) make_directories(path_, 0755);
    if (temporary_ && ::mkdtemp(path_.data()) == nullptr) throw_errno("no-temp-dir", "make a directory in " + base);
  }
  PublicDirectory(const PublicDirectory&) = delete;
  PublicDirectory& operator=(const PublicDirectory&) = delete;
  ~PublicDirectory() {
    if (temporary_) remove_tree(path_);
  }

  const std::string& path() const { return path_; }

 private:
  bool temporary_;
  std::string path_;
};

std::unique_ptr<Recorder> start_record(const HostEnv& host, const NetworkPolicy& policy, const StandaloneProxy& proxy) {
  const auto stop = [on_error = proxy.on_error](const std::string& cause) {
    on_error({"audit-failed", cause, "free some disk space, or pass --no-audit"});
    ::kill(::getpid(), kRecordFailed);
  };
  const std::string id = new_run_id();
  auto recorder = Recorder::start(
      {.id = id,
       .state_dir = host.state_dir(),
       .signing_key_file = proxy.key_file,
       .argv = {"cordon", "proxy"},
       .executable = canonical_path("/proc/self/exe"),
       .cwd = host.cwd,
       .workspace = host.cwd,
       .policy_json =
           nlohmann::ordered_json{{"network", network_json(policy)}, {"rights", rights_json(*proxy.rights)}}.dump(),
       .on_failure = stop});
  if (proxy.rights->exported) Outbox(host.state_dir()).add(id);
  start_sender(host, id);
  return recorder;
}

bool is_ours_or_missing(const std::string& env_file) {
  const auto content = try_read_file(env_file, kLargestEnvFile);
  return !exists(env_file) || (content && (content->empty() || contains(*content, "\nhttps_proxy=http://cordon:")));
}

// Done before any thread starts, so that only sigwait sees them.
sigset_t block_ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, kRecordFailed}) sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

}  // namespace

int StandaloneProxy::serve(const NetworkPolicy& policy, const HostEnv& host) const {
  // The file is replaced and later removed, so it must not be one that holds the user's own settings.
  if (env_file && !is_ours_or_missing(*env_file))
    throw Error("file-exists", *env_file + " exists, and cordon proxy did not write it", "name another --env-file");
  const sigset_t signals = block_ending_signals();
  raise_descriptor_limit();
  const PublicDirectory public_directory(ca_dir, host);
  const auto recorder = audit ? start_record(host, policy, *this) : nullptr;
  ProxyOptions options{.host = host, .port = policy.proxy_port, .standalone = true};
  options.listen = listen;
  options.advertised = advertised;
  options.public_dir = public_directory.path();
  options.events = recorder.get();
  options.on_denial = on_denial;
  // The current directory is what a container is most likely to have mounted.
  options.writable = [&host](const std::string& path) {
    return !is_within(host.home, host.cwd) && is_within(path, host.cwd);
  };
  const auto finish = [&](int status) {
    for (const std::string& warning : recorder ? recorder->finish(status) : Strings{}) on_warning(warning);
    return status;
  };
  int signal = 0;
  try {
    const auto proxy = Proxy::start(options);
    const auto client = proxy->add_client("session", policy);
    if (env_file) replace_file(*env_file, join(environment_entries(client->environment()), "\n") + "\n");
    on_start(policy, client->environment(), {advertised, proxy->port()});
    ::sigwait(&signals, &signal);
    if (env_file) ::unlink(env_file->c_str());
  } catch (const Error& error) {
    finish(error.exit_status());
    throw;
  }
  return finish(signal == kRecordFailed ? kExitRefused : 0);
}

}  // namespace cordon
