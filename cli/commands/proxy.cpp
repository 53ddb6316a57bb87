#include "proxy/proxy.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdlib>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/write/recorder.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/flags/network_flags.h"
#include "cli/output/output.h"
#include "policy/build/network_report.h"
#include "policy/build/network_rules.h"
#include "policy/profile/profile.h"

namespace cordon {
namespace {

constexpr int kRecordFailed = SIGUSR1;
constexpr std::size_t kLargestEnvFile = std::size_t{1} << 20;

struct ProxyFlags {
  NetworkFlags network;
  std::optional<std::string> profile;
  std::optional<std::string> listen;
  std::optional<std::string> advertise;
  std::optional<std::string> ca_dir;
  std::optional<std::string> env_file;
  bool json = false;
  bool silent = false;
  bool no_audit = false;
};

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

void set_addresses(const ProxyFlags& flags, ProxyOptions& options) {
  const auto listen = Host::parse(flags.listen.value_or("127.0.0.1"));
  if (!listen || !listen->address) {
    throw Error("usage", "--listen takes an IP address", "write --listen 172.17.0.1, and the port as --proxy-port");
  }
  if (listen->address->is_unspecified() && !flags.advertise) {
    throw Error("usage", "clients cannot connect to " + listen->name,
                "say how they reach this machine with --advertise HOST");
  }
  const auto advertised = flags.advertise ? Host::parse(*flags.advertise) : listen;
  if (!advertised) throw Error("usage", "--advertise takes a host name or an address", "leave out any scheme and port");
  options.listen = *listen->address;
  options.advertised = *advertised;
}

void print_denial(const std::string& /*client*/, const Denial& denial) {
  const Verdict& verdict = denial.verdict;
  const std::string fix = verdict.fix ? " (" + verdict.fix.text() + ")" : "";
  print_stderr(printable(fmt::format("cordon: refused {} {}: {}{}", denial.operation.name(), denial.target,
                                     verdict.reason, fix)) +
               "\n");
}

ProxyOptions proxy_options(const ProxyFlags& flags, const HostEnv& host, std::uint16_t port) {
  ProxyOptions options{.host = host, .port = port, .standalone = true};
  set_addresses(flags, options);
  // The current directory is what a container is most likely to have mounted.
  options.writable = [project = host.cwd, home = host.home](const std::string& path) {
    return !is_within(home, project) && is_within(path, project);
  };
  if (!flags.silent) options.on_denial = print_denial;
  return options;
}

std::unique_ptr<Recorder> start_record(const HostEnv& host, const NetworkPolicy& policy) {
  const auto stop = [](const std::string& cause) {
    print_error({"audit-failed", cause, "free some disk space, or pass --no-audit"});
    ::kill(::getpid(), kRecordFailed);
  };
  return Recorder::start({.id = new_run_id(),
                          .state_dir = host.state_dir(),
                          .argv = {"cordon", "proxy"},
                          .executable = canonical_path("/proc/self/exe"),
                          .cwd = host.cwd,
                          .workspace = host.cwd,
                          .policy_json = nlohmann::ordered_json{{"network", network_json(policy)}}.dump(),
                          .on_failure = stop});
}

bool is_ours_or_missing(const std::string& env_file) {
  const auto content = try_read_file(env_file, kLargestEnvFile);
  return !exists(env_file) || (content && (content->empty() || contains(*content, "\nhttps_proxy=http://cordon:")));
}

void print_variables(const ProxyFlags& flags, const Environment& variables, const HostPort& address) {
  if (flags.env_file) replace_file(*flags.env_file, join(environment_entries(variables), "\n") + "\n");
  if (flags.json) {
    print_json({{"host", address.host.name}, {"port", address.port}, {"environment", variables}});
  } else if (!flags.env_file) {
    for (const auto& [name, value] : variables) print_line("export " + name + "=" + shell_word(value));
  }
}

// Done before any thread starts, so that only sigwait sees them.
sigset_t block_ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, kRecordFailed}) sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

int serve(const ProxyFlags& flags, const NetworkPolicy& policy, const ProxyOptions& options, const sigset_t& signals) {
  const auto proxy = Proxy::start(options);
  const auto client = proxy->add_client("session", policy);
  const HostPort address{options.advertised, proxy->port()};
  print_variables(flags, client->environment(), address);
  if (!flags.silent) {
    print_stderr("cordon: proxy on " + address.text() + "; network: " + network_summary(policy) +
                 "; Ctrl-C stops it\n");
  }
  int signal = 0;
  ::sigwait(&signals, &signal);
  if (flags.env_file) ::unlink(flags.env_file->c_str());
  return signal == kRecordFailed ? kExitRefused : 0;
}

int run_proxy(const ProxyFlags& flags) {
  const HostEnv host = HostEnv::capture();
  Settings settings = load_settings(host, flags.profile, "");
  apply_network_flags(flags.network, settings);
  NetworkPolicy policy = resolve_network(settings.network, host, false);
  resolve_parent_proxies(host, policy);
  if (policy.mode == NetworkMode::off && policy.open_ports.empty()) {
    throw Error("nothing-allowed", "this proxy would refuse every request",
                "name what it may reach with --allow-domain, --network-profile or --credential");
  }
  // The file is replaced and later removed, so it must not be one that holds the user's own settings.
  if (flags.env_file && !is_ours_or_missing(*flags.env_file)) {
    throw Error("file-exists", *flags.env_file + " exists, and cordon proxy did not write it",
                "name another --env-file");
  }
  ProxyOptions options = proxy_options(flags, host, settings.network.proxy_port);
  const sigset_t signals = block_ending_signals();
  raise_descriptor_limit();
  const PublicDirectory public_directory(flags.ca_dir, host);
  options.public_dir = public_directory.path();
  const auto recorder = flags.no_audit ? nullptr : start_record(host, policy);
  options.events = recorder.get();
  const auto finish = [&](int status) {
    for (const std::string& warning : recorder ? recorder->finish(status) : Strings{}) print_warning(warning);
    return status;
  };
  try {
    return finish(serve(flags, policy, options, signals));
  } catch (const Error& error) {
    finish(error.exit_status());
    throw;
  }
}

void define(Command& command) {
  auto& flags = command.make_state<ProxyFlags>();
  command.option("-p,--profile", "NAME", flags.profile, "Take the network settings of this profile");
  add_proxy_flags(command, flags.network);
  command.option("--listen", "ADDRESS", flags.listen, "Listen on this address (default: 127.0.0.1)");
  command.option("--advertise", "HOST", flags.advertise, "The name by which clients reach this machine");
  command.option("--ca-dir", "DIR", flags.ca_dir, "Put the CA's certificate here, to be mounted at the same path");
  command.option("--env-file", "FILE", flags.env_file, "Keep the clients' variables in this file, as NAME=value lines");
  command.flag("--json", flags.json, "Print the address and the variables as JSON");
  command.flag("-s,--silent", flags.silent, "Print neither the banner nor refusals");
  command.flag("--no-audit", flags.no_audit, "Keep no record");
  command.examples = {"cordon proxy --network-profile developer --credential github",
                      "cordon proxy --allow-domain pypi.org --listen 172.17.0.1 --env-file proxy.env"};
  command.action = [&flags] { return run_proxy(flags); };
}

const Subcommand kProxy{"proxy", "Run the filtering proxy alone, for a container or a VM", define};

}  // namespace
}  // namespace cordon
