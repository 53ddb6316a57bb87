

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/flags/network_flags.h"
#include "cli/flags/profile_choice.h"
#include "cli/output/output.h"
#include "policy/build/network_report.h"
#include "policy/profile/profile.h"
#include "supervisor/export/record_rules.h"
#include "supervisor/standalone_proxy.h"
#include "tiers/resolved_policy.h"

namespace cordon {
namespace {

struct ProxyFlags {
  NetworkFlags network;
  ProfileChoice profiles;
  std::optional<std::string> listen;
  std::optional<std::string> advertise;
  std::optional<std::string> ca_dir;
  std::optional<std::string> env_file;
  bool json = false;
  bool silent = false;
  bool no_audit = false;
};

void set_addresses(const ProxyFlags& flags, StandaloneProxy& options) {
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

void print_start(const ProxyFlags& flags, const NetworkPolicy& policy, const Environment& variables,
                 const HostPort& address) {
  if (flags.json) {
    print_json({{"host", address.host.name}, {"port", address.port}, {"environment", variables}});
  } else if (!flags.env_file) {
    for (const auto& [name, value] : variables) print_line("export " + name + "=" + shell_word(value));
  }
  if (!flags.silent)
    print_stderr("cordon: proxy on " + address.text() + "; network: " + network_summary(policy) +
                 "; Ctrl-C stops it\n");
}

int run_proxy(const ProxyFlags& flags) {
  const HostEnv host = HostEnv::capture();
  Settings settings = flags.profiles.load(host, "", std::nullopt);
  apply_network_flags(flags.network, settings);
  StandaloneProxy proxy{.ca_dir = flags.ca_dir,
                        .env_file = flags.env_file,
                        .audit = !flags.no_audit,
                        .on_start = std::bind_front(print_start, std::cref(flags)),
                        .on_warning = print_warning,
                        .on_error = print_error};
  set_addresses(flags, proxy);
  if (!flags.silent) proxy.on_denial = print_denial;
  const ProxyPolicy policy = resolve_proxy_policy(settings, host);
  proxy.key_file = settle_record({.kept = proxy.audit}, host, settings);
  proxy.rights = policy.rights;
  for (const std::string& notice : flags.silent ? Strings{} : settings.notices)
    print_stderr("cordon: " + printable(notice) + "\n");
  return proxy.serve(policy.network, host);
}

void define(Command& command) {
  auto& flags = command.make_state<ProxyFlags>();
  command.repeated("-p,--profile", "NAME", flags.profiles.named, "Take the network settings of this profile");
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

const Subcommand kProxy{"proxy", "Run the filtering proxy alone, for a container or a VM", define, HelpGroup::start};

}  // namespace
}  // namespace cordon
