#include "supervisor/git_access/ssh_remotes.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/base64.h"
#include "base/channel.h"
#include "base/confine.h"
#include "base/file.h"
#include "base/path.h"
#include "broker/git_shims.h"
#include "broker/shim.h"
#include "supervisor/live_policy.h"

namespace cordon {
namespace {

constexpr int kMostRunning = 32;
constexpr int kCommandMilliseconds = 30000;
constexpr timeval kLongestSend{.tv_sec = 60};
constexpr std::uint16_t kSshPort = 22;

// One command and nothing else, whatever the user's config adds for their own logins. A new master connection would
// be killed with the run, under the user's other sessions.
constexpr std::array kOptions{"-a", "-x", "-T", "-o", "ClearAllForwardings=yes", "-o", "ControlMaster=no"};

// ssh on the host, in a session of its own. It is killed if it is left.
class RunningSsh {
 public:
  RunningSsh(const Subprocess& request, int out, int err)
      : pid_(spawn_subprocess(request, out, err)), ended_(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0))) {}
  RunningSsh(const RunningSsh&) = delete;
  RunningSsh& operator=(const RunningSsh&) = delete;
  ~RunningSsh() {
    if (pid_ > 0) status(false);
  }

  // False if the channel has something to say, or is hung up, before ssh ends.
  bool ends_before(int channel) const {
    std::array<pollfd, 2> sources{{{ended_.get(), POLLIN, 0}, {channel, POLLIN, 0}}};
    TEMP_FAILURE_RETRY(::poll(sources.data(), sources.size(), -1));
    return sources[0].revents != 0;
  }

  int status(bool has_ended) {
    if (!has_ended) ::kill(-pid_, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(std::exchange(pid_, 0), &status, 0));
    return exit_status_of(status);
  }

 private:
  pid_t pid_;
  Fd ended_;
};

// Sockets, since a pipe's other end can be opened through /proc.
Channel make_stream() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("out-of-resources", "make a socket pair");
  ::setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &kLongestSend, sizeof kLongestSend);
  return {Fd(ends[0]), Fd(ends[1])};
}

Event remote_event(const std::string& url, const SshCommand& command, const Requester& requester) {
  Event event("git_remote");
  event.text("operation", command.writes() ? "push" : "fetch").text("remote", url).text("program", command.program);
  event.number("pid", requester.pid);
  return event;
}

}  // namespace

std::string SshRemotes::install(const Policy& policy) {
  install_shims(policy.shim_dir(), {kGitSshShim});
  return config_line("core", "", "sshCommand", shell_word(join_path(policy.shim_dir(), kGitSshShim))) +
         config_line("ssh", "", "variant", "ssh");
}

// In git's own order.
std::string SshRemotes::ssh_command() const {
  const HostEnv& host = host_.session.host;
  if (!host.get("GIT_SSH_COMMAND").empty()) return host.get("GIT_SSH_COMMAND");
  const std::string program = host.get("GIT_SSH").empty() ? "ssh" : shell_word(host.get("GIT_SSH"));
  return host_.access()->get("core.sshcommand").value_or(program);
}

// The one that allows the most.
std::optional<GitRemote> SshRemotes::find(const SshRequest& asked) const {
  std::optional<GitRemote> best;
  const auto rank = [&](const GitRemote& remote) {
    const bool is_enough = remote.takes_pushes || !asked.command.value().writes();
    const bool is_exact = SshAddress::parse(remote.url).value().path == asked.address.path;
    return std::tuple(remote.accepted && is_enough, is_enough, remote.accepted, is_exact);
  };
  const auto access = host_.access();
  for (const GitRemote& remote : access->remotes) {
    const auto address = SshAddress::parse(remote.url);
    if (address && address->is_same_repository(asked.address) && (!best || rank(remote) > rank(*best))) best = remote;
  }
  return best;
}

Subprocess SshRemotes::ssh(const SshAddress& address, Strings options, const std::string& command) const {
  options.insert(options.end(), kOptions.begin(), kOptions.end());
  if (!address.port.empty()) options.insert(options.end(), {"-p", address.port});
  options.push_back(address.destination);
  if (!command.empty()) options.push_back(command);
  return host_.shell(ssh_command(), options);
}

std::optional<Verdict> SshRemotes::closed(const SshAddress& address, int lifeline) const {
  const Policy& policy = current_policy(host_.session);
  std::string name = address.host();
  std::string port = address.port;
  // The name may be an alias of ~/.ssh/config, which matters only to a rule that could refuse it.
  if (policy.ceiling || !policy.network.denied.empty() || policy.git_access->listed_hosts_only) {
    Subprocess asking = ssh(address, {"-G"}, "");
    asking.lifeline = lifeline;
    for (const std::string& line : split(run_subprocess(asking).out, '\n')) {
      if (line.starts_with("hostname ")) name = line.substr(9);
      if (line.starts_with("port ")) port = line.substr(5);
    }
  }
  const auto host = Host::parse(name);
  if (!host) return Verdict{.rule = Rule::bad_host, .reason = "not a valid host name or address"};
  return closed_server(policy, {*host, parse_port(port).value_or(kSshPort)});
}

void SshRemotes::serve(Request& request, const SshRequest& asked) {
  const auto run_inside = [&](const std::string& note) { request.reply({"inside", ssh_command(), printable(note)}); };
  if (!asked.command)
    return run_inside("your ssh keys are used only to fetch from and push to this repository's remotes");
  const bool writes = asked.command->writes();
  auto remote = find(asked);
  if (!remote || !remote->accepted || (writes && !remote->takes_pushes)) {
    host_.reload();
    http_.update();
    remote = find(asked);
  }
  if (!remote) return run_inside("your ssh keys are used only for this repository's own remotes");
  Denial denial{writes ? Operation::push : Operation::fetch, remote->url};
  const auto check = [&](const std::optional<Verdict>& refusal) {
    if (refusal) host_.refuse(request, {denial.operation, denial.target, *refusal});
  };
  if (!remote->accepted) check(not_accepted());
  if (writes) check(remote->takes_pushes ? vet_pushing(push_globs(current_policy(host_.session))) : takes_no_pushes());
  const auto leave = [](std::atomic<int>* count) { --*count; };
  const std::unique_ptr<std::atomic<int>, decltype(leave)> slot(&running_);
  if (++running_ > kMostRunning)
    check(Verdict{.rule = Rule::too_many_tools, .reason = counted(kMostRunning, "connection") + " are open already"});
  // Nothing that the sandbox spelled goes into the command line.
  const SshAddress address = SshAddress::parse(remote->url).value();
  const SshCommand command{asked.command->program, address.path, asked.command->lfs_operation};
  check(closed(address, request.channel.get()));
  Subprocess process =
      ssh(address, asked.protocol.empty() ? Strings{} : Strings{"-o", "SendEnv=GIT_PROTOCOL"}, command.line());
  if (!asked.protocol.empty()) process.environment["GIT_PROTOCOL"] = asked.protocol;
  host_.session.log.record(remote_event(remote->url, command, request.requester));
  if (command.program != "git-lfs-authenticate")
    return relay(request, std::move(process), remote->url, command.program == "git-receive-pack");
  process.lifeline = request.channel.get();
  SubprocessResult result = run_subprocess(process);
  result.out = result.status == 0 ? http_.keep_lfs_token(*remote, address, writes, result.out) : "";
  request.reply(done_fields(result));
}

// What follows the commands is a pack, in which a server looks for no more.
std::string SshRemotes::vetted_commands(Request& request, const std::string& url) const {
  std::string bytes;
  PushRequest push;
  run_confined([&] {
    const auto message = receive_message(request.channel.get(), kCommandMilliseconds);
    if (!message || message->fields.size() != 2 || message->fields[0] != "commands") return;
    bytes = from_base64(message->fields[1]).value_or("");
    push = parse_push_request(bytes);
  });
  if (bytes.empty()) throw Error("bad-request", "the push was given up", "", kExitDenied);
  if (const auto refusal = vet_push(push, push_globs(current_policy(host_.session))))
    host_.refuse(request, {Operation::push, url, *refusal});
  host_.record_push(url, push);
  return bytes;
}

void SshRemotes::relay(Request& request, Subprocess ssh, const std::string& url, bool is_push) {
  const int channel = request.channel.get();
  Channel in = make_stream();
  Channel out = make_stream();
  Channel err = make_stream();
  ssh.input = in.theirs.get();
  RunningSsh running(ssh, out.theirs.get(), err.theirs.get());
  send_message(channel, {"streams", is_push ? "push" : "plain"}, std::array{out.ours.get(), err.ours.get()});
  in.theirs = {};
  out = {};
  err = {};
  if (is_push && running.ends_before(channel)) return request.reply(done_fields({running.status(true)}));
  if (is_push && !write_all(in.ours.get(), vetted_commands(request, url)))
    throw_errno("git-remote-refused", "write to " + url);
  constexpr timeval kForEver{};
  ::setsockopt(in.ours.get(), SOL_SOCKET, SO_SNDTIMEO, &kForEver, sizeof kForEver);
  send_message(channel, {"input"}, std::array{in.ours.get()});
  in.ours = {};
  request.reply(done_fields({running.status(running.ends_before(channel))}));
}

}  // namespace cordon
